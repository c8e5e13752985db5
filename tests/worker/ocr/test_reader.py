from PIL import Image

from tests.pictures import encoded, meme


def test_readings_come_in_order_and_a_bad_picture_stops_nothing(reader):
    pictures = [encoded(meme("THEY LIED", "TO ALL OF US")), b"<html>", Image.new("RGB", (300, 200)), meme("VOTE NOW")]
    readings = list(reader.read_all(pictures))
    assert [reading.status for reading in readings] == ["ok", "damaged", "empty", "ok"]
    assert [reading.text for reading in readings] == ["THEY LIED\n\nTO ALL OF US", "", "", "VOTE NOW"]
    assert [bool(reading.problem) for reading in readings] == [False, True, False, False]
