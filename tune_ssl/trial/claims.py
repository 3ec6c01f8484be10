"""Who trains which stage, so that no stage is trained twice in a search."""

from tune_ssl.trial.cache import UNFINISHED, Entry, StageCache


class Claims:
    """A search's one way into the cache. Calls come one at a time, so looking and claiming need no lock."""

    def __init__(self, cache: StageCache):
        self._cache = cache
        self._owners: dict[str, str] = {}

    def find(self, key: str) -> Entry | None:
        return self._cache.read(key)

    def claim(self, key: str, owner: str) -> Entry | bool:
        """The finished stage; or True if `owner` is now to train it; or False while another one does."""
        if key in self._owners:
            return False
        if entry := self.find(key):
            return entry
        self._owners[key] = owner
        return True

    def finish(self, key: str, entry: Entry) -> None:
        self._cache.write(key, entry)
        self.release(key)

    def release(self, key: str) -> None:
        self._owners.pop(key, None)

    def release_all(self, owner: str) -> None:
        """For an owner that has ended or died. Whoever waits for one of its stages takes it over."""
        self._owners = {key: holder for key, holder in self._owners.items() if holder != owner}

    def load_checkpoint(self, key: str) -> Entry | None:
        return self._cache.read(key, UNFINISHED)

    def save_checkpoint(self, key: str, entry: Entry) -> None:
        self._cache.write(key, entry, UNFINISHED)

    def drop_checkpoint(self, key: str) -> None:
        self._cache.drop_checkpoint(key)
