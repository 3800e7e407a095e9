"""One vector for each text."""

from steps.tasks.parts.reading import tensor_line
from steps.tasks.parts.scores import similarity_metrics
from steps.tasks.parts.sentence import embedding_stages
from steps.tasks.parts.task import Task

TASK = Task(
    head=lambda checkpoint, options: {"embedding": embedding_stages(checkpoint, options)[0]},
    reads_modules=True,
    outputs=("embedding",),
    recognises=lambda shapes, _: "embedding" in shapes,
    hub_tag="sentence-similarity",
    precedence=20,
    embeds=True,
    own_limits=lambda source: {"sentence_bert_config.json": source.sentence_max_length},
    decode=lambda _, row: {"embedding": row.outputs["embedding"].tolist()},
    show=lambda _, answer: [tensor_line("embedding", answer["embedding"])],
    metrics=similarity_metrics,
)
