"""Reading the stacks of busy kernels, again and again."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.heavy.test_real_libraries import kernel_with
from tests.monitor.living_helpers import activity, activity_with

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

BUSY = """\
import numpy, os, queue, threading
rows, tasks, wrong = numpy.random.rand(300, 300), queue.Queue(4), []
expected = rows @ rows
def check():
    while tasks.get():
        if not numpy.allclose(rows @ rows, expected): wrong.append(1)
threads = [threading.Thread(target=check) for _ in range({})]
for thread in threads: thread.start()
while not os.path.exists("enough"):
    if threads: tasks.put(True)
    elif not numpy.allclose(rows @ rows, expected): wrong.append(1)
for thread in threads: tasks.put(False)
for thread in threads: thread.join()"""


def test_1000_looks_harm_no_kernel(start_server):
    server = start_server(env={"OPENBLAS_NUM_THREADS": "2"})
    kernels = [kernel_with(server, "numpy") for _ in range(2)]
    for kernel, threads in zip(kernels, (0, 4), strict=True):
        kernel.submit(BUSY.format(threads))
        activity_with(kernel, "In [1]")

    def look_500_times(kernel):
        kernel.socket.shutdown()
        return sum(bool(activity(kernel)["threads"][0]["native_stack"]) for _ in range(500))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(look_500_times, kernels)) == [500, 500]
    (server.home.root / "enough").touch()
    for kernel in kernels:
        kernel.connect()
        assert kernel.run("print(wrong, expected.shape)").stdout.endswith("[] (300, 300)\n")
    assert server.incidents() == []
