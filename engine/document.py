"""The base of what the engine stores and prints as JSON."""

from pydantic import BaseModel, ConfigDict


class Document(BaseModel):
    # Each process uses few of these, and building all their validators would be much of its start-up.
    model_config = ConfigDict(defer_build=True)
