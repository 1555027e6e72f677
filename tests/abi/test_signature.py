from tests.support.scripts import run_script


def test_a_model_whose_import_was_interrupted_is_imported_again(tmp_path):
    source = """
        from tilery.abi.signature import sig_of

        def interrupt(frame, event, result):
            is_model = frame.f_globals.get("__name__") == "tilery.abi.models.ranges"
            if is_model and event == "return" and frame.f_code.co_name == "<module>":
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            sig_of(range(3))
        except KeyboardInterrupt:
            print("interrupted")
        sig = sig_of(range(3))

        from tilery.abi.models.ranges import RangeSig

        print(type(sig) is RangeSig)
    """
    assert run_script(tmp_path, source).stdout.split() == ["interrupted", "True"]
