"""The policy's file and those that it includes, read anew for each request and replaced together."""

import threading
from pathlib import Path

from migwarden.console.listings import Listings
from migwarden.console.replacing import Replacement, locked, replace_all
from migwarden.console.versions import BrokenFileError, Version
from migwarden.errors import UserError
from migwarden.policy.sources import File
from migwarden.policy_files import Disk, policy_file
from migwarden.problems import PolicyError


class StaleError(UserError):
    def __init__(self) -> None:
        super().__init__("The policy has changed since you read it, so nothing was saved. Read it again first.")


class PolicyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._known: Version | None = None

    def read(self) -> Version:
        with self._lock:
            if self._known is None or not self._is_on_disk(self._known):
                disk = Disk(self.path)
                # Or it could see one half of another console's save.
                with locked(disk.folder):
                    self._known = Version(self._main(), Listings(disk))
            return self._known

    def replace(self, old: Version, new: Version) -> None:
        """Raises StaleError unless every file is still as both were made from it, whether it is edited or not."""

        def check() -> None:
            if not (self._is_on_disk(old) and new.listings.are_on_disk(new.listings.read)):
                raise StaleError

        replacements = [
            Replacement(file.name, Path(file.identity), old.files[file.name].content, file.content)
            for file in new.edited
        ]
        with self._lock:
            replace_all(replacements, old.listings.disk.folder, check)
            self._known = new

    def _is_on_disk(self, version: Version) -> bool:
        return version.main == self._main() and version.listings.are_on_disk(version.listings.given)

    def _main(self) -> File:
        try:
            file = policy_file(self.path)
        except PolicyError as error:
            raise BrokenFileError(error.problems) from None
        return file._replace(name=Path(file.identity).name)
