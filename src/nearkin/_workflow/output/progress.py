"""How a command tells of its progress without printing."""

from collections.abc import Iterable


class Progress:
    """Hears of a command's progress and keeps its notes. The command line shows both."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, sentence: str) -> None:
        """Take something that the user should know."""
        self.notes.append(sentence)

    def inform(self, sentence: str) -> None:
        """Take something that is worth showing, but is no cause for a warning."""
        self.tell([sentence])

    def tell(self, sentences: Iterable[str]) -> None:
        """Take those of several notes that are new."""
        for sentence in sentences:
            if sentence not in self.notes:
                self.note(sentence)

    def update(self, stage: str, done: float = 0, total: float | None = None) -> None:
        """Hear how far a stage has come. Without a total, ``done`` counts rows."""
