import json
import logging

from django.urls import resolve

from ondol_site.logs import Formatter


def logged(caplog, *, as_json=True):
    return Formatter(as_json).format(caplog.records[-1])


def test_an_exception_is_logged_with_its_frames_but_not_the_value_in_its_message(caplog):
    value = "a caller's " + "private post"
    try:
        try:
            raise OSError(28, "No space left on device")
        except OSError:
            int(value)
    except ValueError:
        logging.getLogger("api").exception("It failed")
    entry = json.loads(logged(caplog))
    assert (entry["level"], entry["logger"]) == ("ERROR", "api")
    assert all(part in entry["exception"] for part in ("No space left", "int(value)", "ValueError"))
    assert value not in logged(caplog) + logged(caplog, as_json=False)


def test_the_secret_in_a_link_is_not_logged(caplog, rf):
    request = rf.post("/setup/0123secret")
    request.resolver_match = resolve(request.path)
    logging.getLogger("django.security.csrf").warning(
        "Forbidden: %s", request.path, extra={"request": request}
    )
    assert "/setup/" in logged(caplog)
    assert "0123secret" not in logged(caplog)


def test_half_a_character_does_not_lose_the_line():
    record = logging.makeLogRecord({"msg": "It failed \ud800"})
    assert json.loads(Formatter(as_json=True).format(record))["message"] == "It failed ?"
