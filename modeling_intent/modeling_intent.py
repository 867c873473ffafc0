"""The base of both model families: an encoder, a head, and label sets that are encoded once."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from modeling_intent.chunking import ChunkingTokenizer, TokenChunk, batch_indices
from modeling_intent.configuration_intent import IntentConfig
from modeling_intent.extractors import WordVectors
from modeling_intent.fit_runtime import TorchFitRuntime
from modeling_intent.fit_scoring import COEFFICIENTS, WEIGHTS, FitScorer
from modeling_intent.fitting import fit_examples, list_example_rows
from modeling_intent.heads import HiddenStates, LabelFeatures
from modeling_intent.label_cache import LabelCache
from modeling_intent.labels import (
    DESCRIPTION,
    EXAMPLE,
    CandidateLabels,
    Label,
    LabelEncoding,
    list_label_texts,
    resolve_labels,
)
from modeling_intent.persistence import PersistenceMixin
from modeling_intent.pooling import Pooler
from modeling_intent.recomputation import Recomputation

CPU_BATCH_TOKENS, ACCELERATOR_BATCH_TOKENS = 2_048, 32_768


@dataclass
class IntentOutput(ModelOutput):
    """`logits` is (batch, labels), in the order of the candidate labels; `loss` is there when `labels` were given."""

    loss: Tensor | None = None
    logits: Tensor | None = None


class IntentModel(PersistenceMixin, PreTrainedModel):
    """Scores utterances against labels. The model carries its tokenizer, because it reads labels itself."""

    config_class: type[IntentConfig] = IntentConfig
    base_model_prefix = "intent_model"
    accepts_loss_kwargs = False
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    foreign_log_odds: Tensor
    fit_weights: Tensor

    def __init__(self, config: IntentConfig) -> None:
        config.check_values()
        super().__init__(config)
        self.encoder = self._build_encoder()
        self.pooler = Pooler(config.state_size, **config.pooler)
        self.label_encoder = None if config.shared_encoder else self._build_encoder()
        self.label_pooler = None if config.shared_pooler else Pooler(config.state_size, **config.pooler)
        # What training rows add to each own label's vector, as examples do for a label given at call time.
        self.prototypes = nn.Parameter(torch.zeros(len(config.intents), self.pooler.size))
        self.head = config.heads[config.head](config, self.pooler.size)
        if config.language_penalty:  # a logistic regression on token counts, whose bias is the separator's weight
            self.register_buffer("foreign_log_odds", torch.zeros(config.encoder_config.vocab_size))
        if config.fit_config.is_stored:
            feature_count = config.fit_config.count_features(self.pooler.size)
            self.register_buffer("fit_weights", torch.zeros(len(config.intents), feature_count))
        self.autocast_dtype: torch.dtype | None = None  # mixed precision, for the encoders alone
        self.tokenizer: PreTrainedTokenizerBase = None
        self.label_cache = LabelCache()

    def _build_encoder(self) -> PreTrainedModel:
        if self.config.word_vectors:
            return WordVectors(*self.config.word_vectors)
        encoder = AutoModel.from_config(self.config.encoder_config, trust_remote_code=False)
        if hasattr(encoder, "pooler"):
            encoder.pooler = None  # unused
        return encoder

    def _init_weights(self, module: nn.Module) -> None:
        """Our own layers keep the values they were built with."""

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        text_index: Tensor | None = None,
        **kwargs: Any,
    ) -> IntentOutput:
        """Score a tokenized batch.

        Args:
            input_ids: (batch, tokens).
            attention_mask: (batch, tokens).
            labels: The targets: 0 or 1 for each candidate (batch, candidates), or one index a row (batch,).
            text_index: (batch,). Where long texts come in several chunks, the text that each belongs to.
            kwargs: `candidate_labels`, by default the model's own. It is not in the signature, because `Trainer`
                requires a column for each argument with "label" in its name.
        """
        encoding = self.encode_labels(kwargs.get("candidate_labels"), use_cache=labels is None)
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        index = torch.arange(len(input_ids), device=mask.device) if text_index is None else text_index
        if labels is None:
            logits, loss = self.map_batches(partial(self.score_chunks, labels=encoding.tensors), input_ids, mask), None
        else:
            given = (F.one_hot(labels, len(encoding.names)) if labels.ndim == 1 else labels).to(self.prototypes)
            targets = given.new_zeros(len(given), len(encoding.labels))
            targets = targets.index_add(1, torch.tensor(encoding.columns, device=mask.device), given).clamp(max=1)
            logits, loss = self.compute_loss(input_ids, mask, encoding, targets, index)
        if logits.requires_grad:  # a fused optimizer changes weights without incrementing their versions
            logits.register_hook(lambda gradient: self.label_cache.clear())
        if text_index is not None:
            logits = pool_chunk_logits(logits, text_index, int(text_index.max()) + 1)
        return IntentOutput(loss=loss, logits=logits[:, encoding.columns])

    def score_chunks(self, input_ids: Tensor, attention_mask: Tensor, labels: dict[str, Tensor]) -> Tensor:
        """Logits (batch, labels), given the tensors of a `LabelEncoding`. This is what a backend replaces."""
        hidden = self.encode_chunks(input_ids, attention_mask)
        logits = self.score_head(input_ids, hidden, labels)
        if WEIGHTS not in labels:
            return logits
        return self.fit_scorer.rescore_chunks(torch, input_ids, attention_mask, hidden.pooled.float(), logits, labels)

    def score_head(self, input_ids: Tensor, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        """The head's logits (batch, labels), less the penalty on text that the model cannot read."""
        logits = self.head(hidden, labels)
        if self.training or not self.config.language_penalty:
            return logits
        return logits - self.config.language_penalty * self.detect_foreign_text(input_ids, hidden.mask)[:, None]

    def detect_foreign_text(self, input_ids: Tensor, mask: Tensor) -> Tensor:
        """Whether each chunk is in a language that the model cannot read: (batch,)."""
        return (self.foreign_log_odds[input_ids] * mask).sum(1) > 0

    def compute_loss(
        self, input_ids: Tensor, attention_mask: Tensor, encoding: LabelEncoding, targets: Tensor, text_index: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits (chunks, labels) and their loss against `targets`, which is 0 or 1 for each of (texts, labels)."""
        logits = self.map_batches(partial(self.score_chunks, labels=encoding.tensors), input_ids, attention_mask)
        return logits, self.compute_cross_entropy(pool_chunk_logits(logits, text_index, len(targets)), targets)

    def compute_cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Over the labels, or binary (LABAN's eq. 7), averaged over the rows. Both are (batch, labels)."""
        if self.config.uses_softmax:
            return F.cross_entropy(logits, targets / targets.sum(1, keepdim=True).clamp(min=1))
        return F.binary_cross_entropy_with_logits(logits, targets.to(logits), reduction="sum") / len(logits)

    def probabilities(self, logits: Tensor) -> Tensor:
        """The scores for `logits` (batch, labels)."""
        return logits.softmax(-1) if self.config.uses_softmax else logits.sigmoid()

    def fit_calibration(self, texts: Sequence[str], targets: Tensor) -> None:
        """After training, store the statistics of `texts` that scoring needs. `targets` is (texts, own labels)."""
        self.head.fit_calibration(self, texts, targets)
        self.label_cache.clear()

    # Texts

    @cached_property
    def chunker(self) -> ChunkingTokenizer:
        if self.tokenizer is None:
            raise ValueError("The model needs its tokenizer to read labels: set `model.tokenizer`.")
        config, content, pad_id = self.config, self.tokenizer.backend_tokenizer.to_str(), self.tokenizer.pad_token_id
        return ChunkingTokenizer(content, config.max_tokens, config.chunk_overlap, pad_id or 0, config.context_tokens)

    @cached_property
    def fit_scorer(self) -> FitScorer:
        return FitScorer(self.config.fit_config, self.chunker, self.pooler.size, self.config.separator_id)

    @property
    def batch_tokens(self) -> int:
        return CPU_BATCH_TOKENS if self.device.type == "cpu" else ACCELERATOR_BATCH_TOKENS

    def pad_chunks(self, chunks: Sequence[TokenChunk]) -> tuple[Tensor, Tensor]:
        """`input_ids` and `attention_mask` on the model's device."""
        input_ids, attention_mask = (torch.from_numpy(x).to(self.device) for x in self.chunker.pad_chunks(chunks))
        return input_ids, attention_mask

    def encode_chunks(self, input_ids: Tensor, attention_mask: Tensor, as_label: bool = False) -> HiddenStates:
        """Run the encoder and the pooler of utterances, or with `as_label` those of labels."""
        encoder = self.label_encoder if as_label and self.label_encoder is not None else self.encoder
        pooler = self.label_pooler if as_label and self.label_pooler is not None else self.pooler
        inputs, text_mask = {"input_ids": input_ids, "attention_mask": attention_mask}, attention_mask
        if self.config.context_tokens:
            is_separator = (input_ids == self.config.separator_id).long()
            is_context = (is_separator.cumsum(1) > is_separator).long()
            text_mask = attention_mask * (1 - is_context)
            if getattr(self.config.encoder_config, "type_vocab_size", 0) > 1:
                inputs["token_type_ids"] = is_context
        with torch.autocast(input_ids.device.type, self.autocast_dtype) if self.autocast_dtype else nullcontext():
            states = encoder(**inputs)[0]
        return pooler(states.to(self.prototypes.dtype), text_mask)

    def embed_texts(
        self,
        texts: Sequence[str],
        as_label: bool = False,
        pool: Callable[[HiddenStates], Tensor] | None = None,
        by_sentence: bool = False,
    ) -> Tensor:
        """The mean over each text's chunks of their pooled vectors, or of what `pool` gives: (texts, size)."""

        def embed_chunks(input_ids: Tensor, attention_mask: Tensor) -> Tensor:
            hidden = self.encode_chunks(input_ids, attention_mask, as_label)
            return pool(hidden) if pool else hidden.pooled

        chunker = self.chunker
        chunks = chunker.split_by_sentence(texts) if by_sentence else chunker.split_texts(texts, keep_blank=True)
        vectors = self.map_batches(embed_chunks, *self.pad_chunks(chunks))
        index = torch.tensor([chunk.text_index for chunk in chunks], device=self.device)
        return vectors.new_zeros(len(texts), vectors.shape[1]).index_add(0, index, vectors) / index.bincount()[:, None]

    def map_batches(self, function: Callable[[Tensor, Tensor], Tensor], input_ids: Tensor, mask: Tensor) -> Tensor:
        """Compute `function(input_ids, mask)` on a bounded number of tokens at a time, in the backward pass too."""
        if input_ids.numel() <= self.batch_tokens:
            return function(input_ids, mask)
        weights = [weight for weight in self.parameters() if weight.requires_grad and torch.is_grad_enabled()]
        if weights:  # recompute each batch's activations, and store none
            function = partial(Recomputation.apply, function)
        lengths = (mask.shape[1] - mask.flip(1).long().argmax(1)).tolist()  # up to the last real token
        batches = list(batch_indices(lengths, self.batch_tokens))
        outputs = [function(*(x[rows, : lengths[rows[-1]]] for x in (input_ids, mask)), *weights) for rows in batches]
        return torch.cat(outputs)[torch.tensor([row for rows in batches for row in rows]).argsort()]

    # Labels

    def encode_labels(
        self, candidate_labels: CandidateLabels | None = None, use_cache: bool = True, embed: Callable | None = None
    ) -> LabelEncoding:
        """Encode a label set, by default the model's own.

        Args:
            candidate_labels: Any form that the pipeline takes.
            use_cache: Outside training, reuse an encoding until the weights change. It then has no gradient.
            embed: A backend's function from the labels' texts to their vectors, to use instead of the encoders.
        """
        if use_cache and not self.training:
            return self.label_cache.get_encoding(self, candidate_labels, embed)
        encoding = resolve_labels(
            candidate_labels, self.config.own_labels, self.chunker.is_word, self.head.reads_labels
        )
        rows = list_example_rows(encoding.labels, self.config.fit_config)
        if not rows or self.training or torch.is_grad_enabled():  # the fit has no gradient
            return encoding._replace(tensors=self.encode_label_texts(*self._embed_label_texts(encoding.labels, embed)))
        fit = fit_examples(runtime := TorchFitRuntime(self), encoding.labels, rows)
        tensors = {name: torch.from_numpy(array).to(self.device) for name, array in fit.tensors.items()}
        return encoding._replace(tensors=runtime.encode_head(*fit.head_inputs) | tensors)

    def embed_labels(self, labels: Sequence[Label]) -> Tensor:
        """Each label's vector: (labels, size)."""
        return self.combine_label_texts(*self._embed_label_texts(labels))

    def _embed_label_texts(self, labels: Sequence[Label], embed: Callable | None = None) -> tuple[Tensor, ...]:
        """The arguments of `combine_label_texts`."""
        texts, label_index, roles = list_label_texts(labels)
        indices = (torch.tensor(x, device=self.device) for x in (label_index, roles, [x.own_id for x in labels]))
        if not self.head.reads_labels:
            return self.prototypes.new_zeros(len(texts), self.pooler.size), *indices
        if embed:
            return torch.as_tensor(embed(texts)).to(self.prototypes), *indices
        first_example = len(texts) - roles.count(EXAMPLE)
        vectors = [self.embed_texts(texts[:first_example], as_label=True, by_sentence=True)]
        vectors += [self.embed_texts(texts[first_example:], by_sentence=True)] if EXAMPLE in roles else []
        return torch.cat(vectors), *indices

    def encode_label_texts(self, vectors: Tensor, label_index: Tensor, roles: Tensor, own_ids: Tensor) -> dict:
        """The `tensors` of a `LabelEncoding`, with the stored fit, from the arguments of `combine_label_texts`."""
        label_vectors = self.combine_label_texts(vectors, label_index, roles, own_ids)
        tensors = self.compute_label_tensors(label_vectors, own_ids)
        if (fit := self.config.fit_config).is_stored:
            coefficients = torch.tensor([fit.unseen_coefficients, fit.seen_coefficients], device=self.device)
            tensors[WEIGHTS] = F.pad(self.fit_weights, (0, 0, 1, 0))[own_ids + 1].float()  # zeros for a new label
            tensors[COEFFICIENTS] = coefficients[self.get_trained_mask(own_ids).long()]
        return tensors

    def combine_label_texts(self, vectors: Tensor, label_index: Tensor, roles: Tensor, own_ids: Tensor) -> Tensor:
        """name + |name| (prototype + the weighted unit vectors of description and examples): (labels, size).

        `vectors` (texts, size), `label_index` and `roles` follow `list_label_texts`; `own_ids` is (labels,).
        """
        names, is_example = vectors[: own_ids.shape[0]], (roles == EXAMPLE).to(vectors)
        counts = torch.zeros_like(names[:, 0]).index_add(0, label_index, is_example).clamp(min=1)[label_index]
        weights = is_example * self.config.examples_weight / (counts + self.config.examples_weight - 1)
        weights = weights + (roles == DESCRIPTION).to(vectors) * self.config.description_weight
        prototypes = F.pad(self.prototypes, (0, 0, 1, 0))[own_ids + 1]  # zeros for a new label
        offsets = prototypes.index_add(0, label_index, weights[:, None] * F.normalize(vectors, dim=-1))
        return names + names.norm(dim=-1, keepdim=True) * offsets

    def compute_label_tensors(self, vectors: Tensor, own_ids: Tensor) -> dict[str, Tensor]:
        """The head's label tensors, from label vectors (labels, size). The other arguments are (labels,)."""
        return self.head.encode_labels(LabelFeatures(vectors, own_ids, self.get_trained_mask(own_ids)))

    def get_trained_mask(self, own_ids: Tensor | list[int]) -> Tensor:
        """Whether each label had labelled or pseudo-labelled training rows: (labels,)."""
        trained = [False] + [intent["seen"] or intent.get("pseudo_labeled", False) for intent in self.config.intents]
        return torch.tensor(trained, device=self.device)[torch.as_tensor(own_ids) + 1]

    # transformers' and torch's conventions

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.encoder.set_input_embeddings(value)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        """Resize every encoder's table, after tokens were added to `tokenizer`."""
        if self.config.word_vectors:
            raise ValueError("A model on word vectors has a fixed vocabulary: train it again on a larger file.")
        for encoder in filter(None, (self.encoder, self.label_encoder)):
            encoder.resize_token_embeddings(*args, **kwargs)
        self.config.encoder_config.vocab_size = size = self.encoder.config.vocab_size
        if self.config.language_penalty:
            self.foreign_log_odds = F.pad(self.foreign_log_odds, (0, size - len(self.foreign_log_odds)))
        for name in ("chunker", "fit_scorer"):
            self.__dict__.pop(name, None)
        self.label_cache.clear()
        return self.get_input_embeddings()

    def train(self, mode: bool = True) -> Self:
        if mode:
            self.label_cache.clear()
        return super().train(mode)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        """Every move to another device or precision comes through here."""
        self.label_cache.clear()
        return super()._apply(*args, **kwargs)


def pool_chunk_logits(logits: Tensor, text_index: Tensor, text_count: int) -> Tensor:
    """Give each text its chunks' highest logits: (chunks, labels) to (texts, labels)."""
    lowest = logits.new_full((text_count, logits.shape[1]), torch.finfo(logits.dtype).min)
    return lowest.scatter_reduce(0, text_index[:, None].expand_as(logits), logits, "amax")
