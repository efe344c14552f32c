"""Real libraries are still named on a busy machine, with the shipped settings."""

import pytest

from tests.heavy import test_real_libraries as real
from tests.monitor.test_blame import ten_busy_processes

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]


@pytest.mark.parametrize(
    ("requirement", "source"),
    [
        ("intel-openmp==2026.2.1", real.TWO_OPENMP),
        ("tensorflow-cpu==2.22.0", real.TENSORFLOW_CHECK),
        ("pyarrow==27.0.0", real.ARROW_CHECK),
        ("scipy==1.17.1", real.SCIPY_SEGFAULT),
        ("pyside6-essentials==6.12.1", real.NO_DISPLAY),
    ],
    ids=["openmp", "tensorflow", "pyarrow", "scipy", "qt"],
)
def test_the_package_is_named_beside_ten_busy_processes(server, requirement, source):
    kernel = real.kernel_with(server, requirement)
    # The imports come first: under load they alone could outlast the test's patience.
    kernel.run("\n".join(line for line in source.splitlines() if "import " in line))
    with ten_busy_processes():
        incident = kernel.die(source)
    assert incident["culprit"], incident["native_stack_note"]
    if source is real.TWO_OPENMP:
        # The copy that aborts belongs to no package.
        assert incident["culprit"]["library"].endswith("libiomp5.so")
        assert "intel-openmp" in [copy["package"] for copy in incident["runtime_copies"]]
    else:
        assert f"{incident['culprit']['package']}=={incident['culprit']['version']}" == requirement
