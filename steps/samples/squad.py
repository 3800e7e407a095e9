"""Reads a file in the layout of SQuAD 1.1 or 2.0."""

from engine import StepError
from steps.files.data_file import DataFile
from steps.files.text_files import parse_json, read_text
from steps.samples.tables import Row, Sheet


def squad_table(file: DataFile) -> Sheet:
    text = read_text(file.path, file.encoding)
    try:
        rows = [
            [asked["question"], paragraph["context"], asked.get("answers")]
            for article in parse_json(text, file.path)["data"]
            for paragraph in article["paragraphs"]
            for asked in paragraph["qas"]
        ]
    except (KeyError, TypeError) as error:
        lack = f": it lacks a key {error}" if isinstance(error, KeyError) else ""
        raise StepError(
            f"{file.path} is not laid out as SQuAD is{lack}",
            hint="Write other data as .jsonl, with a JSON object on each line.",
        ) from None
    numbered = [Row(number, cells) for number, cells in enumerate(rows, 1)]
    for number, (question, context, _) in numbered:
        if not all(isinstance(text, str) and text.strip() for text in (question, context)):
            message = f'{file.path}, question {number}, has no text as its "question" or "context"'
            raise StepError(message, hint="Correct it or remove it.")
    return Sheet(["question", "context", "answers"], numbered, unit="question")
