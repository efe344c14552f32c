import psutil

from tests.harness import SEGFAULT, wait_for


def crash(kernel, setup="answer = 42", fatal=SEGFAULT):
    kernel.run(setup)
    return kernel.die(fatal)


def ask_to_restore(kernel, incident):
    return kernel.server.request("POST", f"api/kerneldoctor/incidents/{incident['id']}/restore")


def restore(kernel, incident):
    """The route's answer. The kernel is then ready for cells."""
    answer = kernel.server.api("POST", f"kerneldoctor/incidents/{incident['id']}/restore")
    kernel.await_next_life(incident)
    return answer


def restart(kernel):
    answer = kernel.server.api("POST", f"kerneldoctor/kernels/{kernel.id}/restart")
    kernel.socket.shutdown()
    kernel.connect()
    return answer


def reasons(answer):
    return {each["name"]: each["reason"] for each in answer["skipped"]}


def rescue_of(server, incident):
    return server.api("GET", f"kerneldoctor/incidents/{incident['id']}")["rescue"]


def copy_of(kernel):
    copy = kernel.status()["copy"]
    assert copy, [each["rescue"] for each in kernel.server.incidents(kernel_id=kernel.id)]
    return psutil.Process(copy["pid"])


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def why_dropped(server, incident, copy):
    wait_for(lambda: has_ended(copy), "the copy to end")
    wait_for(lambda: rescue_of(server, incident)["state"] == "dropped", "the incident to say so")
    return rescue_of(server, incident)["reason"]
