"""Runs cells as a kernel does: in one namespace, under an event loop, and on past errors."""

import __future__

import _thread
import ast
import asyncio
import faulthandler
import inspect
import linecache
import os
import signal
import sys
import threading
import traceback
import types
from typing import Any

TOP_LEVEL_AWAIT = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)


class Replay:
    def __init__(self) -> None:
        faulthandler.enable(all_threads=False)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.environ.setdefault("MPLBACKEND", "agg")  # or plt.show() would wait for a click
        # As in a kernel, the working folder comes after the standard library.
        sites = [index for index, entry in enumerate(sys.path) if entry.endswith("-packages")]
        sys.path.insert(min(sites, default=len(sys.path)), "")
        self.script = sys.modules["__main__"]
        sys.modules["__main__"] = types.ModuleType("__main__")
        self.namespace = vars(sys.modules["__main__"])
        self.namespace["display"] = lambda *values, **_: print(*map(repr, values))
        self.flags = TOP_LEVEL_AWAIT
        self.pid = os.getpid()
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)

    def run(self, cells: Any, then_wait: float = 0) -> None:
        for name, source, notes in cells:
            print(f"--- {name}", file=sys.stderr, flush=True)
            self.run_cell(f"<{name}>", source[1:], **notes)
            if os.getpid() != self.pid:
                os._exit(0)  # a forked child must not run the later cells again
        self.loop.run_until_complete(asyncio.sleep(then_wait))
        print("--- Every cell has run, and the process is still alive.", file=sys.stderr)

    def run_cell(self, file: str, source: str, raised: bool = False, stop_after: float = 0) -> None:
        linecache.cache[file] = (len(source), None, source.splitlines(True), file)
        finished = threading.Event()
        if stop_after:
            threading.Thread(target=self.interrupt, args=(finished, stop_after)).start()
        task = self.loop.create_task(self.execute(file, source))
        try:
            try:
                error = self.loop.run_until_complete(task)
            finally:
                finished.set()
        except KeyboardInterrupt as interrupt:
            error = interrupt
            task.cancel()
        if isinstance(error, KeyboardInterrupt) and not (raised or stop_after):
            raise error
        if error is not None:
            traceback.print_exception(type(error), error, error.__traceback__)

    def interrupt(self, finished: threading.Event, seconds: float) -> None:
        while not finished.wait(seconds):
            if hasattr(signal, "pthread_kill"):
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                _thread.interrupt_main()

    async def execute(self, file: str, source: str) -> Any:
        try:
            statements = ast.parse(source, file).body
            for statement in statements:
                shown = statement is statements[-1] and not source.rstrip().endswith(";")
                code = self.compile(statement, file, shown)
                result = eval(code, self.namespace)
                if code.co_flags & inspect.CO_COROUTINE:
                    result = await result
                if shown and result is not None:
                    self.namespace["_"] = result
                    print(repr(result))
                del result
        except BaseException as error:
            return error
        finally:
            if sys.__stdout__ and not sys.__stdout__.closed:
                sys.__stdout__.flush()

    def compile(self, statement: Any, file: str, shown: bool) -> Any:
        if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
            for alias in statement.names:
                self.flags |= getattr(__future__, alias.name).compiler_flag & ~inspect.CO_NESTED
        module = ast.parse("")
        module.body = [statement]
        try:
            if shown and isinstance(statement, ast.Expr):
                return compile(ast.Expression(statement.value), file, "eval", self.flags, True)
            return compile(module, file, "exec", self.flags, True)
        except SyntaxError as error:
            if TOP_LEVEL_AWAIT or "outside" not in error.msg:
                raise
        # Python 3.7 allows `await` only in a function: make one whose names are all global.
        names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        wrapper: Any = ast.parse("async def cell():\n global " + ", ".join(names | {"_"}))
        wrapper.body[0].body.append(statement)
        constants = compile(wrapper, file, "exec", self.flags, True).co_consts
        return next(constant for constant in constants if inspect.iscode(constant))
