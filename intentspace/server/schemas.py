"""The request and response bodies."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class PredictionParameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    candidate_labels: list[str] | list[dict[str, Any]] | dict[str, Any] | str | None = Field(
        None,
        description="Names, tool definitions, or a mapping of name to description or to `description` and `examples`.",
    )
    context: list[str] | list[list[str]] | None = Field(
        None, description="Earlier turns, oldest first. With a list of `inputs`, one list of turns for each."
    )
    top_k: int | None = Field(None, ge=1, description="Truncates `labels` and `scores` to this length.")
    multi_label: bool | None = Field(None, description="`false` allows at most one intent.")
    threshold: float | None = Field(None, ge=0, le=1, description="The score that an intent must exceed.")
    return_spans: bool = Field(False, description="Also return the words that support each intent.")
    hypothesis_template: str | None = Field(None, description="Accepted and ignored.")


class PredictionRequest(BaseModel):
    inputs: str | list[str] = Field(examples=["book a table and play some jazz"])
    parameters: PredictionParameters = Field(
        PredictionParameters.model_validate({}),
        examples=[{"candidate_labels": ["book_table", "play_music", "get_weather"]}],
    )


class PredictionResponse(BaseModel):
    sequence: str
    labels: list[str] = Field(description="In descending order of score.")
    scores: list[float]
    intents: list[str] = Field(description="Empty if the text is out of scope.")
    spans: dict[str, dict[str, int | str]] | None = None
    needs_review: bool | None = Field(None, description="Present if the model was trained with a target precision.")


class LabelScore(BaseModel):
    label: str
    score: float


class ErrorResponse(BaseModel):
    error: str
