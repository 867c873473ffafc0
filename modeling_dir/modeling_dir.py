"""DIR: unseen intents join the training with their names as utterances, and learn to stand apart from seen ones."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from modeling_dir.classifiers import Classifier
from modeling_dir.configuration_dir import DirConfig
from modeling_dir.two_stage import FirstStage
from modeling_intent.heads import HiddenStates
from modeling_intent.labels import LabelEncoding
from modeling_intent.modeling_intent import IntentModel


class DirModel(IntentModel):
    """Finds one intent in an utterance, with one of the classifiers that `DirConfig` lists, in one stage or two."""

    config_class = DirConfig
    head: Classifier

    def __init__(self, config: DirConfig) -> None:
        super().__init__(config)
        arguments = config.first_stage
        self.first_stage = FirstStage(config.state_size, len(config.intents), **arguments) if arguments else None
        self.post_init()

    def compute_label_tensors(self, vectors: Tensor, own_ids: Tensor) -> dict[str, Tensor]:
        tensors = super().compute_label_tensors(vectors, own_ids)
        if self.first_stage:  # zero for an unseen label
            classes = F.normalize(self.first_stage.classes, dim=-1)[own_ids.clamp(min=0)]
            tensors["classes"] = classes * self.get_trained_mask(own_ids)[:, None]
        return tensors

    def score_head(self, input_ids: Tensor, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        logits = super().score_head(input_ids, hidden, labels)
        if not self.first_stage:
            return logits
        vectors, is_seen = self.first_stage(hidden), labels["classes"].abs().sum(1) > 0
        logits = torch.where(is_seen, self.first_stage.scale * vectors @ labels["classes"].T, logits)
        # Inliers take a seen intent and outliers an unseen one, if that group has a candidate.
        return logits - 1e3 * (is_seen == self.first_stage.outliers(vectors)[:, None])

    def compute_loss(
        self, input_ids: Tensor, attention_mask: Tensor, encoding: LabelEncoding, targets: Tensor, text_index: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Eqs. 3, 4 and 9, with each chunk as a row."""
        own_ids, targets = [label.own_id for label in encoding.labels], targets[text_index]
        is_seen = self.get_trained_mask(own_ids)

        def compute_outputs(input_ids: Tensor, attention_mask: Tensor) -> Tensor:
            hidden = self.encode_chunks(input_ids, attention_mask)
            logits, penalties = self.head.score_outputs(hidden, encoding.tensors, own_ids)
            cosines = [self.first_stage(hidden) @ encoding.tensors["classes"][is_seen].T] if self.first_stage else []
            return torch.cat([penalties[:, None], logits, *cosines], 1)

        outputs = self.map_batches(compute_outputs, input_ids, attention_mask)
        penalties, logits, cosines = outputs.tensor_split([1, 1 + len(own_ids)], 1)
        loss, group_loss = self.head.compute_losses(self, logits, targets, is_seen)
        if self.first_stage:
            loss = loss + self.first_stage.compute_loss(cosines, targets[:, is_seen])
        return logits, loss + penalties.mean() + self.config.multitask_weight * ~is_seen.all() * group_loss

    def fit_calibration(self, texts: Sequence[str], targets: Tensor) -> None:
        super().fit_calibration(texts, targets)
        if self.first_stage:
            self.first_stage.outliers.fit(self.embed_texts(texts, pool=self.first_stage))
            self.config.first_stage = self.config.first_stage | {"num_points": len(texts)}
