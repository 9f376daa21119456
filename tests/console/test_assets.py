import gzip

from cluster.console.assets import plotly_url


def test_plotly_is_compressed_and_kept_for_good(client):
    plain, packed = (client.get(plotly_url(), headers={"Accept-Encoding": accepted}) for accepted in ("", "gzip, br"))
    assert gzip.decompress(packed.content) == plain.getvalue()
    assert int(packed["Content-Length"]) < int(plain["Content-Length"]) / 3
    assert "immutable" in packed["Cache-Control"]
    assert packed["Vary"] == plain["Vary"] == "Accept-Encoding"


def test_a_file_without_a_version_is_checked_again(client):
    first = client.get("/static/console/main.js", headers={"Accept-Encoding": "gzip"})
    assert "immutable" not in first["Cache-Control"]
    again = client.get("/static/console/main.js", headers={"Accept-Encoding": "gzip", "If-None-Match": first["ETag"]})
    assert again.status_code == 304
