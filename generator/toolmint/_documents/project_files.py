"""The files that references may lead to: those under the project folder."""

import os
from pathlib import Path
from typing import Any

from toolmint._problems import Report

from .files import display, read_documents


class BadReference(Exception):
    def __init__(self, message: str, remedy: str) -> None:
        self.message, self.remedy = message, remedy


class RemoteReference(Exception):
    pass


class ProjectFiles:
    """The files that references lead to, each read once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.clean_results: dict[tuple[Path | None, str], Any] = {}
        """The enforced forms of output schemas that had no problems, by file and text."""
        self._documents: dict[Path, tuple[list[Any] | None, Report]] = {}

    def read(self, path: Path, report: Report) -> Any:
        if not path.is_relative_to(self.folder):
            remedy = f"Move the file under {self.folder}."
            raise BadReference("leads outside the project folder", remedy)
        if not os.path.isfile(path):
            raise BadReference(f"leads to {display(path)}, which is not there", "Check the path.")
        if path not in self._documents:
            own = Report(display(path))
            self._documents[path] = read_documents(path, own), own
        documents, own = self._documents[path]
        report.problems.extend(own.problems)
        if documents is None or len(documents) != 1:
            raise BadReference("leads to a file that is not one valid document", "Fix that file.")
        return documents[0]
