"""The `skill_source` section of a profile."""

from ..fields import LocalPath, Settings


class SkillSourceSettings(Settings):
    path: LocalPath | None = None
