"""The ways in which one version of Bazel differs from another."""

from __future__ import annotations

from typing import NamedTuple

from tfbackend.versions import Numbers, dotted


class BazelFeatures(NamedTuple):
    version: Numbers

    def __str__(self) -> str:
        return dotted(self.version)

    # Environments.

    @property
    def has_repo_env(self) -> bool:
        return self.version >= (1,)

    @property
    def gives_repo_env_to_every_command(self) -> bool:
        return self.version >= (5,)

    @property
    def has_host_action_env(self) -> bool:
        return self.version >= (4,)

    @property
    def needs_strict_action_env(self) -> bool:
        """Whether actions get the shell's PATH unless told not to, in a version whose tools we can give another."""
        return (4,) <= self.version < (9,)

    @property
    def rules_see_action_env(self) -> bool:
        return self.version < (9,)

    @property
    def has_host_features(self) -> bool:
        """Whether `--features` leaves out the build's own tools."""
        return self.version >= (7,)

    @property
    def lists_system_headers(self) -> bool:
        """Whether a list of the system's headers is an input of each compile with Clang."""
        return self.version >= (4,)

    @property
    def ignores_crosstool_unless_told(self) -> bool:
        """Whether `--crosstool_top` works only once toolchain resolution is turned off, as it later cannot be."""
        return (7,) <= self.version < (8,)

    # Downloads.

    @property
    def controls_downloads(self) -> bool:
        """Whether downloads can be turned off or sent to a mirror."""
        return self.version >= (4,)

    @property
    def disable_download_flag(self) -> str:
        return self._spelled("repository_disable_download", stable_from=(7,))

    @property
    def downloader_config_flag(self) -> str:
        return self._spelled("downloader_config", stable_from=(8, 2))

    @property
    def bzlmod_by_default(self) -> bool:
        return self.version >= (7,)

    @property
    def has_contents_cache(self) -> bool:
        return self.version >= (8, 3)

    # Caches and resources.

    @property
    def leaves_cached_outputs_unfetched(self) -> bool:
        return self.version >= (7,)

    @property
    def guard_flag(self) -> str:
        """Keeps a result out of the caches if one of its inputs changed while it was being made."""
        if self.version >= (8, 3):
            return "--guard_against_concurrent_changes=full"
        return "--experimental_guard_against_concurrent_changes"

    @property
    def keeps_lists_of_inputs_in_memory(self) -> bool:
        return self.version >= (7,)

    @property
    def remote_flags_govern_disk_cache(self) -> bool:
        return (4,) <= self.version < (6,)

    @property
    def has_credential_helper(self) -> bool:
        return self.version >= (5, 3)

    @property
    def credential_helper_flag(self) -> str:
        return self._spelled("credential_helper", stable_from=(6, 3))

    @property
    def memory_flag(self) -> str:
        return "--local_resources=memory" if self.version >= (7, 1) else "--local_ram_resources"

    # What it can build and tell.

    @property
    def allows_folder_outputs(self) -> bool:
        """Whether a genrule may make a folder where it declared a file, at least when told."""
        return self.version < (8,)

    @property
    def objects_to_folder_outputs(self) -> bool:
        return self.version >= (7,)

    @property
    def allows_spaces_in_workspace(self) -> bool:
        return self.version >= (7,)

    @property
    def reads_unicode_paths(self) -> bool:
        return self.version >= (8,)

    @property
    def describes_actions_in_json(self) -> bool:
        return self.version >= (4,)

    def _spelled(self, name: str, *, stable_from: Numbers) -> str:
        return f"--{name}" if self.version >= stable_from else f"--experimental_{name}"
