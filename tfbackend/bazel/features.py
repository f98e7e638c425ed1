"""The ways in which one version of Bazel differs from another."""

from __future__ import annotations

from dataclasses import dataclass

from tfbackend.versions import Numbers, dotted


class _InVersions:
    """A property of `BazelFeatures` that is true from one version on, and before another if that is given."""

    def __init__(self, since: Numbers = (), before: Numbers | None = None) -> None:
        self._since, self._before = since, before

    def __get__(self, bazel: BazelFeatures, _owner: object) -> bool:
        return self._since <= bazel.version and (self._before is None or bazel.version < self._before)


@dataclass(frozen=True)
class BazelFeatures:
    version: Numbers

    # Environments.
    has_repo_env = _InVersions(since=(1,))
    gives_repo_env_to_every_command = _InVersions(since=(5,))
    has_host_action_env = _InVersions(since=(4,))
    needs_strict_action_env = _InVersions(since=(4,), before=(9,))  # Or actions get the shell's PATH.
    rules_see_action_env = _InVersions(before=(9,))
    has_host_features = _InVersions(since=(7,))  # So `--features` leaves out the build's own tools.
    lists_system_headers = _InVersions(since=(4,))  # The list is an input of each compile with Clang.
    # `--crosstool_top` works only once toolchain resolution is turned off, as it later cannot be.
    ignores_crosstool_unless_told = _InVersions(since=(7,), before=(8,))
    ignores_crosstool = _InVersions(since=(8,))

    # Downloads.
    controls_downloads = _InVersions(since=(4,))  # They can be turned off, or sent to a mirror.
    has_contents_cache = _InVersions(since=(8, 3))

    # Caches.
    forgets_actions_when_caching_changes = _InVersions(since=(9,))  # From no disk or remote cache to some, or back.
    leaves_cached_outputs_unfetched = _InVersions(since=(7,))
    keeps_lists_of_inputs_in_memory = _InVersions(since=(7,))
    remote_flags_govern_disk_cache = _InVersions(since=(4,), before=(6,))
    has_credential_helper = _InVersions(since=(5, 3))

    # What it can build and tell.
    has_required_aspects = _InVersions(since=(6,))
    injects_repositories = _InVersions(since=(8,))
    retries_crashed_actions = _InVersions(since=(5,))
    allows_folder_outputs = _InVersions(before=(8,))  # A genrule may make a folder where it declared a file.
    objects_to_folder_outputs = _InVersions(since=(7,))
    allows_spaces_in_workspace = _InVersions(since=(7,))
    reads_unicode_paths = _InVersions(since=(8,))
    describes_actions_in_json = _InVersions(since=(4,))

    def __str__(self) -> str:
        return dotted(self.version)

    @property
    def disable_download_flag(self) -> str:
        return self._spelled("repository_disable_download", stable_from=(7,))

    @property
    def downloader_config_flag(self) -> str:
        return self._spelled("downloader_config", stable_from=(8, 2))

    @property
    def credential_helper_flag(self) -> str:
        return self._spelled("credential_helper", stable_from=(6, 3))

    @property
    def guard_flag(self) -> str:
        """Keeps a result out of the caches if one of its inputs changed while it was being made."""
        if self.version >= (8, 3):
            return "--guard_against_concurrent_changes=full"
        return "--experimental_guard_against_concurrent_changes"

    @property
    def memory_flag(self) -> str:
        return "--local_resources=memory" if self.version >= (7, 1) else "--local_ram_resources"

    def _spelled(self, name: str, *, stable_from: Numbers) -> str:
        return f"--{name}" if self.version >= stable_from else f"--experimental_{name}"
