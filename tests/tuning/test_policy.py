"""Subjects, time and give-aways are found without being told, and innocent columns are not."""

import warnings

import numpy as np
import pandas as pd
import pytest

import nearkin
from benchmarks.leak_tables import patients, share_index, towns, unnamed_subjects, weather
from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin._tuning.splitting.forward import forward_split, time_at

QUICK = {"metric": "euclidean", "scaling": "standard", "feature_weights": "none"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def fit(frame, **settings):
    """Return the model, and what it found, of all of which it must have warned."""
    kind = KNeighborsRegressorCV if frame["y"].nunique() > 10 else KNeighborsClassifierCV
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = kind(**QUICK | settings).fit(frame.drop(columns="y"), frame["y"])
    assert {str(leak) for leak in model.leaks_} <= {str(each.message) for each in caught}
    return model, [(leak.cause, *leak.columns) for leak in model.leaks_]


@pytest.mark.parametrize("name", ["patient_id", "PatientNo", "subject#", "idcode", "q"])
@pytest.mark.parametrize("spelling", [int, "P-{}".format])
def test_subjects_are_found_by_name_or_by_evidence(random, name, spelling):
    frame = patients(random, 900).sample(frac=1, random_state=0)
    frame[name] = frame.pop("patient_id").map(spelling)
    model, found = fit(frame)
    assert found == [("subjects", name)]
    assert model.best_score_ < 0.75
    assert name in model.set_aside_
    assert model.leaks_[0].naive_score > 0.85 > 0.75 > model.leaks_[0].honest_score


@pytest.mark.parametrize(("name", "visits"), [("speaker", 60), ("q", 40), ("user", 2), ("q", 2)])
def test_few_large_subjects_and_many_small_ones(random, name, visits):
    frame = patients(random, 1200, visits).rename(columns={"patient_id": name})
    frame[name] = frame[name].map("s{}".format)
    assert fit(frame)[1] == [("subjects", name)]


def test_rows_without_a_subject_are_each_their_own(random):
    frame = patients(random, 900)
    frame["patient_id"] = frame["patient_id"].where(frame.index < 600, -1)
    frame.loc[600:, list("abcde")] = random.normal(size=(300, 5))
    assert fit(frame)[1] == [("subjects", "patient_id")]


@pytest.mark.parametrize("cv", ["auto", "loo", 4])
def test_the_estimate_for_a_regression_on_subjects_holds_on_new_ones(random, cv):
    frame = unnamed_subjects(random, 9000)
    model, found = fit(frame[:3000], cv=cv)
    new = frame[3000:]
    assert found == [("subjects", "q")]
    assert model.best_score_ == pytest.approx(
        model.score(new.drop(columns="y"), new["y"]), abs=0.15
    )


def test_a_random_split_can_be_asked_for(random):
    for frame in (patients(random, 900), share_index(random, 900)):
        model, found = fit(frame, cv="random")
        assert not found
        assert model.best_score_ > 0.75


def test_a_refit_and_a_saved_model_remember_the_subjects(random, tmp_path):
    frame = patients(random, 900)
    model, _ = fit(frame[:600])
    nearkin.save(model, tmp_path / "m")
    loaded = nearkin.load(tmp_path / "m")
    assert loaded.leaks_ == model.leaks_
    assert "patient_id" in loaded.refit(frame.drop(columns="y"), frame["y"]).set_aside_


@pytest.mark.parametrize("simulate", [share_index, weather])
def test_time_goes_by_the_dates_in_any_order(random, simulate):
    frame = simulate(random, 1200)
    orders = frame, frame[::-1], frame.sample(frac=1, random_state=0)
    models, found = zip(*map(fit, orders), strict=True)
    assert all(each == [("time", "date")] for each in found)
    scores = [model.best_score_ for model in models]
    assert max(scores) < 0.65
    assert np.ptp(scores) < 0.02


def test_a_relation_that_drifts_is_a_time_leak(random):
    frame = weather(random, 1200)
    frame["y"] = frame["a"] * np.cos(np.linspace(0, 5, 1200)) + 0.1 * random.normal(size=1200)
    assert fit(frame)[1] == [("time", "date")]


def test_a_shops_weekly_series_is_split_by_time_and_keeps_its_shop(random):
    shop, week = np.indices((40, 40)).reshape(2, -1)
    sales = 5 * random.normal(size=(40, 1)) + random.normal(size=(40, 40)).cumsum(axis=1)
    dates = pd.Timestamp("2020-01-06") + pd.to_timedelta(7 * week, "D")
    size = random.normal(size=40)[shop]
    model, found = fit(
        pd.DataFrame({"shop_id": shop, "on": dates, "size": size, "y": sales.ravel()})
    )
    assert found == [("time", "on")]
    assert "shop_id" in model.column_weights_


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["place", "place_id"])
def test_no_alarm_for_a_category_that_matters_or_a_harmless_date(seed, name):
    frame = towns(np.random.default_rng(seed), 2000).rename(columns={"place": name})
    model, found = fit(frame)
    assert not found
    assert name in model.column_weights_


def test_no_alarm_for_a_birth_date_a_postcode_or_a_count(random):
    place, age = random.integers(100, size=1500), random.integers(18 * 365, 80 * 365, 1500)
    frame = pd.DataFrame(random.normal(size=(100, 2))[place], columns=["lat", "lon"])
    frame["zip_code"], frame["family"] = place, random.poisson(3, 1500)
    frame["date_of_birth"] = pd.Timestamp("2020-01-01") - pd.to_timedelta(age, "D")
    model, found = fit(frame.assign(y=random.normal(size=100)[place] + age / 5000))
    assert not found
    assert not model.set_aside_


@pytest.mark.parametrize(
    "giveaway",
    [
        lambda y, random: np.where(y, random.choice(["late", "broken"], len(y)), None),
        lambda y, random: np.where(y, random.normal(size=len(y)), np.nan),
        lambda y, random: y * random.exponential(size=len(y)),
        lambda y, random: pd.Series(pd.date_range("2020", periods=len(y))).where(y),
    ],
)
@pytest.mark.parametrize("share", [0.5, 0.08])
def test_a_column_that_gives_the_class_away(random, giveaway, share):
    frame = pd.DataFrame(random.normal(size=(900, 3)), columns=list("abc"))
    y = random.random(900) < share
    assert fit(frame.assign(refund=giveaway(y, random), y=y))[1] == [("giveaway", "refund")]


def test_a_column_that_gives_a_number_away(random):
    frame = pd.DataFrame(random.normal(size=(600, 3)), columns=list("abc"))
    y = np.exp(frame["a"] + random.normal(size=600))
    assert fit(frame.assign(tax=(0.2 * y).round(2), y=y))[1] == [("giveaway", "tax")]


def test_an_easy_problem_has_no_giveaway(random):
    y = np.arange(400) % 2
    frame = pd.DataFrame(random.normal(size=(400, 4)) + y[:, None] * [10, 3, 3, 3])
    assert not fit(frame.rename(columns="x{}".format).assign(y=y))[1]


@pytest.mark.parametrize("seed", range(10))
def test_a_forward_split_shares_neither_a_time_nor_a_group(seed):
    random = np.random.default_rng(seed)
    times, groups = random.integers(30, size=400) * 1.0, random.integers(20 + 200 * seed, size=400)
    train, test = forward_split(times, groups, time_at(times, 0.8), np.inf, seed)
    assert times[train].max() < times[test].min()
    assert not set(groups[train]) & set(groups[test])
    assert min(len(train) / 320, len(test) / 80) > 0.15


def test_near_copies_do_not_make_a_measurement_a_subject(random):
    frame = patients(random, 900).drop(columns="patient_id")
    frame["glucose"] = (120 + 30 * frame["a"]).groupby(frame.index // 6).transform("first").round()
    assert "glucose" in fit(frame)[0].column_weights_


def test_a_capped_measurement_is_no_subject(random):
    frame = pd.DataFrame(random.normal(size=(3000, 2)), columns=list("ab"))
    frame["level"] = (50 + 45 * frame["a"] + 5 * random.normal(size=3000)).clip(0, 100).round()
    model, found = fit(frame.assign(y=np.sin(4 * frame["a"]) + frame["b"] > 0))
    assert not found
    assert not model.set_aside_


@pytest.mark.parametrize("cv", ["auto", 3])
def test_a_timestamp_may_be_a_number(random, cv):
    frame = share_index(random, 1200)
    model, found = fit(frame.drop(columns="date").assign(timestamp=86_400 * frame.index), cv=cv)
    assert found == [("time", "timestamp")]
    assert model.n_splits_ == (5 if cv == "auto" else 3)


def test_a_handful_of_subjects_needs_evidence(random):
    frame = patients(random, 600, 100).rename(columns={"patient_id": "subject"})
    assert fit(frame.assign(y=frame["subject"] % 2))[1] == [("subjects", "subject")]
    marks = frame.assign(**{name: random.normal(size=600) for name in "abcde"})
    assert "subject" in fit(marks.assign(y=marks["subject"] + 3 * marks["a"]))[0].column_weights_


@pytest.mark.parametrize("name", ["num_employee", "customer", "movieId", "c1"])
@pytest.mark.parametrize("n_values", [60, 700])
def test_a_name_alone_sets_nothing_aside(random, name, n_values):
    frame = pd.DataFrame(
        {name: random.integers(n_values, size=1500), "a": random.normal(size=1500)}
    )
    model, _ = fit(
        frame.assign(y=frame[name] / n_values + 0.1 * frame["a"] + 0.05 * random.normal(size=1500))
    )
    assert not model.set_aside_
    assert model.best_score_ > 0.9


def test_a_name_decides_only_which_score_is_the_headline(random):
    key = random.integers(80, size=2000)
    frame = pd.DataFrame({"key": [f"k{each}" for each in key], "a": random.normal(size=2000)})
    y = 2 * random.normal(size=80)[key] + frame["a"] + 0.1 * random.normal(size=2000)
    models = []
    for name in ("user", "c1"):
        with pytest.warns(UserWarning, match="on known values, and .* on new ones"):
            models.append(KNeighborsRegressorCV().fit(frame.rename(columns={"key": name}), y))
    of_users, of_others = models
    np.testing.assert_array_equal(of_users.predict(None), of_others.predict(None))
    assert of_users.best_score_ < 0.4 < 0.9 < of_others.best_score_
    assert [len(model.leaks_) for model in models] == [1, 0]


def lags(random):
    windows = np.lib.stride_tricks.sliding_window_view(random.normal(size=1229).cumsum(), 30)
    return pd.DataFrame(windows[:, :10]).add_prefix("c").assign(y=windows[:, -1] > windows[:, 9])


def test_overlapping_windows_are_found_in_the_files_order_or_a_counters(random):
    frame = lags(random)
    shuffled = frame.assign(serial=frame.index + 500).sample(frac=1, random_state=0)
    for table, expected in (frame, ("order",)), (shuffled, ("order", "serial")):
        model, found = fit(table)
        assert found == [expected]
        assert model.best_score_ < 0.65


@pytest.mark.parametrize("by", ["y", "a"])
@pytest.mark.parametrize("n_classes", [None, 2, 9])
def test_a_sorted_file_is_not_a_time_series(random, by, n_classes):
    frame = pd.DataFrame(random.normal(size=(1500, 2)), columns=list("ab"))
    y = frame["a"] + 0.2 * frame["b"] + 0.05 * random.normal(size=1500)
    frame["y"] = y if n_classes is None else pd.qcut(y, n_classes, labels=False)
    assert not fit(frame.sort_values([by, "a"]))[1]


@pytest.mark.parametrize("name", ["year", "c1"])
def test_a_panel_goes_forward_by_its_numbered_periods(random, name):
    region, year = np.indices((20, 40)).reshape(2, -1)
    frame = pd.DataFrame({"c0": [f"R{each}" for each in region], name: 1980 + year})
    frame["y"] = random.normal(size=(20, 40)).cumsum(axis=1).ravel()
    assert fit(frame)[1] == [("time", name)]


def test_a_year_that_is_only_a_trait_is_not_the_time(random):
    frame = pd.DataFrame({"year": random.integers(1990, 2020, 1500), "a": random.normal(size=1500)})
    assert not fit(frame.assign(y=frame["year"] / 5 + frame["a"]))[1]


@pytest.mark.parametrize("empty", [None, "none"])
def test_a_reason_that_most_of_one_class_give_is_a_giveaway(random, empty):
    frame = pd.DataFrame(random.normal(size=(1500, 2)), columns=list("ab"))
    y = frame["a"] + random.normal(size=1500) > 1.3
    reason = np.where(y & (random.random(1500) < 0.75), random.choice(["a", "b"], 1500), empty)
    assert fit(frame.assign(reason=reason, y=y))[1] == [("giveaway", "reason")]


@pytest.mark.parametrize("combine", [np.add, np.multiply])
def test_the_parts_of_a_total_are_a_giveaway(random, combine):
    frame = pd.DataFrame(random.lognormal(3, 0.5, (700, 4)).round(2), columns=list("abcd"))
    assert fit(frame.assign(y=combine(frame["b"], frame["d"])))[1] == [("giveaway", "b", "d")]


@pytest.mark.parametrize("columns", [["body"], ["body", "company"]])
def test_text_with_repeats_or_beside_a_category_is_audited(random, columns):
    topic = random.integers(3, size=600)
    openings = np.array(["please refund", "we never got", "cannot switch on"])[topic]
    things = random.choice([f"the item number {each} today" for each in range(60)], 600)
    frame = pd.DataFrame({"body": pd.Series(openings) + " " + things, "y": topic})
    frame["company"] = [f"Co{each}" for each in random.integers(100, size=600)]
    model, _ = fit(frame[[*columns, "y"]], feature_weights="auto")
    assert model.columns_[0].kind == "text"
    assert model.best_score_ > 0.9


@pytest.mark.parametrize(
    ("name", "visits", "spelling"),
    [
        ("driver", 60, "d{}".format),
        ("q", 6, lambda number: number + 900_000 * (number > 130)),
        ("who", 6, lambda n: f"Ann {chr(97 + n % 26) * 3} {chr(97 + n // 26) * 4}son"),
    ],
)
def test_subjects_that_are_few_or_oddly_numbered_or_named_in_full(random, name, visits, spelling):
    frame = patients(random, 900, visits).sample(frac=1, random_state=0)
    frame[name] = frame.pop("patient_id").map(spelling)
    assert fit(frame)[1] == [("subjects", name)]


def test_a_file_sorted_by_the_column_that_matters_is_not_a_time_series(random):
    frame = pd.DataFrame(random.random((1500, 3)), columns=list("abc")).sort_values("a")
    y = np.sin(60 * frame["a"]) + 0.2 * random.normal(size=1500)
    with warnings.catch_warnings(action="error"):
        model = KNeighborsRegressorCV().fit(frame, y)
    assert model.best_score_ > 0.85  # the noise leaves 0.93 to be had


def test_shuffled_rows_are_put_in_order_by_a_number_named_like_a_time(random):
    frame = lags(random).assign(time=np.sort(random.random(1200)))
    assert fit(frame.sample(frac=1, random_state=0))[1] == [("order", "time")]


def test_giveaways_survive_a_blank_a_slip_and_a_common_class(random):
    frame = pd.DataFrame(random.lognormal(3, 0.5, (800, 4)).round(2), columns=list("abcd"))
    total = frame.assign(y=frame["a"] + frame["b"])
    total.loc[3, "a"], total.loc[9, "y"] = np.nan, 999
    assert fit(total)[1] == [("giveaway", "a", "b")]
    y = random.random(800) < 0.75
    reason = np.where(y & (random.random(800) < 0.8), "moved", None)
    assert fit(frame.assign(reason=reason, y=y))[1] == [("giveaway", "reason")]
