from e2e.conftest import cgroup, no_sanitizer_reports, privileges, program  # noqa: F401
