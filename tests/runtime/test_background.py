from tests.support.scripts import run_script


def test_an_interactive_session_waits_for_its_jobs_even_after_ctrl_c(tmp_path):
    source = """
        import atexit
        from tilery.runtime.background import Job

        started, exiting = threading.Event(), threading.Event()

        def work():
            started.set()
            exiting.wait()
            threading.Event().wait(0.2)
            print("finished", flush=True)

        Job(work)
        started.wait()
        atexit.register(exiting.set)
        sys.ps1, sys.last_value = ">>> ", KeyboardInterrupt()
    """
    assert run_script(tmp_path, source).stdout == "finished\n"
