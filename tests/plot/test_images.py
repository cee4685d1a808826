import numpy as np
import pytest

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, plot

PIXELS = np.random.default_rng(0).choice(np.uint8([0, 90, 255]), (120, 36))


@pytest.mark.parametrize("shape", [None, (4, 9), (3, 4, 3)])
def test_rows_are_drawn_in_order_over_their_labels(shape, ax):
    plot.images(PIXELS[:3], ["a", "b", "c"], shape=shape, ax=ax)
    for image, row in zip(ax.images, PIXELS[:3], strict=True):
        expected = np.atleast_3d(row.reshape(shape or (6, 6)))
        assert (image.get_array() == expected).all()
    assert [text.get_text() for text in ax.texts] == ["a", "b", "c"]


def test_too_many_images_are_cut_and_the_plot_says_so(ax):
    plot.images(PIXELS.reshape(-1, 4, 9), ax=ax)
    assert len(ax.images) == 100
    assert ax.get_title("left") == "100 of 120 rows shown"


@pytest.mark.parametrize("model", [KNeighborsClassifier(), KNeighborsClassifierCV()])
def test_a_query_is_followed_by_its_neighbours(model, ax):
    labels = np.arange(119) % 3
    model.fit(PIXELS[1:], labels)
    plot.neighbour_images(model, PIXELS[0], n_neighbors=2, ax=ax)
    nearest = model.kneighbors(PIXELS[:1], 2)[1][0]
    drawn = [image.get_array()[..., 0].ravel() for image in ax.images]
    assert np.array_equal(drawn, PIXELS[[0, *nearest + 1]])
    assert [text.get_text() for text in ax.texts[1:]] == list(labels[nearest].astype(str))


def test_rows_that_are_not_square_ask_for_a_shape(ax):
    with pytest.raises(ValueError, match="pass shape="):
        plot.images(PIXELS[:, :35], ax=ax)
