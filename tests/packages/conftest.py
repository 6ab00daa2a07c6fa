import shutil

import pytest
from jobs import JOBS, STEPS, Jobs


@pytest.fixture(scope="session", autouse=True)
def jobs(request, tmp_path_factory):
    """Begins all that the chosen tests need, so that it is made beside them."""
    with Jobs(tmp_path_factory.mktemp("jobs")) as jobs:
        for item in request.session.items:
            for name in item.fixturenames:
                if name == "node":
                    jobs.begin(f"node-{item.callspec.params['node']}")
                elif name in JOBS:
                    jobs.begin(name)
        yield jobs
    # The roots take gigabytes. What the guests said is kept.
    for path in jobs.folder.iterdir():
        if not path.name.startswith("node-"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def node(request, jobs):
    return jobs.begin(f"node-{request.param}").result()


def fixture_of(name):
    return pytest.fixture(lambda jobs: jobs.begin(name).result(), name=name)


globals().update({step.__name__: fixture_of(step.__name__) for step in STEPS})
