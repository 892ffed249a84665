import gzip
import http.server
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import hog

import cen
from cen.datasets import _files, _images, _mnist

IMAGES = np.random.default_rng(0).integers(256, size=(30, 28, 28), dtype="uint8")
LABELS = (np.arange(30) % 10).astype("uint8")


def test_varying_coefficients_follow_their_true_weights():
    data = cen.datasets.make_varying_coefficients(100, noise=0, seed=3)
    scores = np.einsum("nd,ndu->nu", data.attributes, data.true_weights) + data.true_bias
    assert_allclose(scores[:, 0], data.targets, atol=1e-5)
    assert_array_equal(cen.datasets.make_varying_coefficients(100, seed=3).context, data.context)
    assert data[10:30].true_weights.shape == (20, 10, 1)


@pytest.mark.parametrize("classes", [2, 5])
def test_label_leak_is_in_the_context_and_in_the_weights(classes):
    data = cen.datasets.make_label_leak(500, num_classes=classes)
    scores = np.einsum("nd,ndu->nu", data.attributes, data.true_weights)
    assert_array_equal(scores[:, 0] > 0 if classes == 2 else scores.argmax(axis=1), data.targets)
    assert_array_equal(data.context[:, 2:].argmax(axis=1), data.targets)


def test_oriented_gradients_equal_scikit_image():
    images = np.where(IMAGES[:5] > 150, IMAGES[:5], 0)
    expected = [hog(image, 9, (3, 3), (1, 1), block_norm="L2") for image in images]
    assert_allclose(_images.oriented_gradients(images)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "attributes", "width"), [("npz", "pixels", 400), ("idx", "hog", 729)]
)
def test_mnist_from_cen_data(tmp_path, monkeypatch, layout, attributes, width):
    monkeypatch.setenv("CEN_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"save it as .*mnist.mnist\.npz"):
        cen.datasets.load_mnist()
    folder = tmp_path / "mnist"
    folder.mkdir()
    if layout == "npz":
        arrays = {"x_train": IMAGES[:20], "y_train": LABELS[:20]}
        np.savez(folder / "mnist.npz", **arrays, x_test=IMAGES[20:], y_test=LABELS[20:])
    else:
        for prefix, rows in (("train", slice(20)), ("t10k", slice(20, 30))):
            for kind, header, array in (("images-idx3", 16, IMAGES), ("labels-idx1", 8, LABELS)):
                content = gzip.compress(bytes(header) + array[rows].tobytes())
                (folder / f"{prefix}-{kind}-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match="expected 60000"):
        cen.datasets.load_mnist()

    monkeypatch.setattr(_mnist, "_ROWS", {"train": 20, "test": 10})
    train, test = cen.datasets.load_mnist(attributes)
    assert_allclose(test.context[..., 0] * 255, IMAGES[20:], atol=1e-4)
    assert test.attributes.shape == (10, width) == (len(test), len(test.attribute_names))
    assert_allclose(train.attributes.mean(axis=0), 0, atol=1e-5)
    assert np.abs(test.attributes.mean(axis=0)).max() > 0.1  # scaled by the training rows only


@pytest.fixture
def server(monkeypatch):
    """Serves the next of `replies`, each (announced length, body), on loopback."""
    replies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            length, body = replies.pop(0)
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}/number.txt", replies
        httpd.shutdown()


def test_a_failed_download_leaves_nothing_and_a_good_one_is_cached(server):
    url, replies = server

    def load():
        return _files.load("toy", url, lambda path: int(path.read_text()))

    for reply in [(5, b"123"), (6, b"<html>")]:
        replies.append(reply)
        with pytest.raises(OSError, match=r"Download http.* save it as .*toy.number\.txt"):
            load()
        assert list(_files.folder("toy").iterdir()) == []
    replies.append((5, b"12345"))
    assert load() == load() == 12345
