"""Running a repository's checks in isolation."""
