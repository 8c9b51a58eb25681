"""What a build learned from git. Its answers are the inputs, and not the files that it reads."""

import re
import time
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld import process
from wheelweld.buildhooks.observation import git_subcommand
from wheelweld.building.journal import Journal
from wheelweld.environments.scratch import scratch_folder
from wheelweld.git import git
from wheelweld.memos import cache_key
from wheelweld.secrets import holds_secret
from wheelweld.sources.git_state import GitState

# These write nothing outside the repository, and so can be asked again in a new one.
_QUERIES = {
    *("", "archive", "branch", "describe", "diff", "diff-index", "for-each-ref", "log", "ls-files"),
    *("ls-tree", "merge-base", "name-rev", "rev-list", "rev-parse", "show", "show-ref", "status"),
    *("symbolic-ref", "tag", "update-index", "version"),
}
# These answer from the .gitattributes and .gitignore files, whose reading is observed.
_READ_ONLY_RULES = ("check-attr", "check-ignore")
_USES_ANOTHER_FILE = ("-o", "--output", "--stdin", "--remote", "--index-info")
_ROOT = "\0root"  # in a question or an answer

_answers: dict[str, str] = {}  # by a digest of the state and the questions


class Question(NamedTuple):
    cwd: str
    argv: list[str]
    is_of_setuptools_scm: bool


class GitInputs(NamedTuple):
    state: str  # while this digest is the same, so are all answers
    # Two things that are in no answer, and that setuptools-scm makes a version of.
    dirty_on: str  # the date, if the tree was dirty
    is_shallow: bool
    # Of each hook, with a digest of the answers. None if the build could have learned anything.
    asked: list[tuple[list[Question], str]] | None

    @classmethod
    def decode(cls, fields: list[Any]) -> "GitInputs":
        saved = cls(*fields)
        asked = saved.asked and [([*map(Question._make, q)], a) for q, a in saved.asked]
        return saved._replace(asked=asked)

    @classmethod
    def of(cls, journal: Journal, state: GitState, root_copy: str) -> "GitInputs | None":
        """None if it has learned nothing."""

        def portable(text: str) -> str:
            return text.replace(root_copy, _ROOT)

        questions = [
            Question(portable(cwd), [*map(portable, argv)], argv in journal.git_of_scm)
            for seen in journal.observations
            for cwd, argv in seen.git_commands
            if git_subcommand(argv) not in _READ_ONLY_RULES
        ]
        if not questions:
            return None
        can_ask = all(map(_can_be_asked_again, questions))
        asked = [(questions, _ask(state, questions))] if can_ask else None
        return cls(state.digest, _today() if state.dirty else "", bool(state.shallow), asked)

    def followed_by(self, later: "GitInputs") -> "GitInputs":
        if self.asked is None or later.asked is None:
            return later._replace(asked=None)
        return later._replace(asked=[*self.asked, *later.asked])

    def has_changed(self, now: GitState | None) -> bool:
        if (
            now is None
            or bool(now.shallow) != self.is_shallow
            or self.dirty_on not in ("", _today())
        ):
            return True
        if now.digest == self.state:
            return False
        return self.asked is None or any(_ask(now, asked) != was for asked, was in self.asked)

    def confirmed_in(self, now: GitState | None) -> "GitInputs":
        """For a state in which nothing has changed, so that git is not asked about it again."""
        return self._replace(state=now.digest) if now else self


def _can_be_asked_again(question: Question) -> bool:
    return (
        question.cwd.startswith(_ROOT)
        and git_subcommand(question.argv) in _QUERIES
        and not any(argument.startswith(_USES_ANOTHER_FILE) for argument in question.argv)
        # A path of this machine may lead to another repository.
        and not any(argument.rpartition("=")[2].startswith("/") for argument in question.argv)
        and not holds_secret(" ".join(question.argv))
    )


def _today() -> str:
    return time.strftime("%Y%m%d", time.gmtime())


def _ask(state: GitState, questions: list[Question]) -> str:
    """In a repository like the copy's, where no question can change the checkout."""
    key = cache_key(state.digest, questions)
    if key not in _answers:
        with scratch_folder() as folder:
            state.recreate_in(folder)
            _answers[key] = cache_key([_answer(question, folder) for question in questions])
    return _answers[key]


def _answer(question: Question, root: Path) -> object:
    cwd, *argv = (text.replace(_ROOT, str(root)) for text in (question.cwd, *question.argv))
    Path(cwd).mkdir(parents=True, exist_ok=True)
    try:
        said = git(Path(cwd), *argv)
    except process.CommandError as error:
        return error.status, error.output.replace(str(root), _ROOT)
    # It wants to know only whether any file is modified, and which files there are.
    if question.is_of_setuptools_scm and git_subcommand(argv) == "status":
        return bool(said)
    if question.is_of_setuptools_scm and git_subcommand(argv) == "ls-files":
        return re.sub(r" [0-9a-f]{40,} ", " ", said)
    return said.replace(str(root), _ROOT)
