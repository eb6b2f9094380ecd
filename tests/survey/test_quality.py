import numpy as np
import pytest

from outskirts.survey.redshifts import read_spectra

C = 299_792.458


def field(n, **columns):
    random = np.random.default_rng(1)
    ra, dec, z = random.uniform([150, 20, 0.05], [151, 21, 0.1], (n, 3)).T
    return {"ra": ra, "dec": dec, "z": z} | columns


def flags(table, **options):
    unused = read_spectra(table, **options).unused
    return {flag: np.flatnonzero(mask).tolist() for flag, mask in unused.items()}


@pytest.mark.parametrize(
    ("column", "bad", "good", "flag"),
    [
        ("Redshift Flag", ["PUN", "IFO", "MUN", "USE", "EST", "SED"],
         ["SLS", "UUN", "S1L", "1LIN", ""], "photometric_redshift"),
        ("z flag", ["SLS?", "SUN:", "?", "TENT"], ["SLS", "SPEC"], "low_quality"),
        ("rvz_qual", ["E"], ["A", "D", ""], "low_quality"),
        ("otype", ["BlueStraggler", "YSO_Candidate", "EclBin"], ["Galaxy", "QSO"], "not_a_galaxy"),
        ("OBJTYPE", ["SKY", "BAD"], ["TGT", "GALAXY"], "not_a_galaxy"),
        ("COADD_FIBERSTATUS", [512, 12], [0, 8], "redshift_warning"),
        ("Z_CONF", [0], [1, 3], "low_quality"),
        ("GOOD_SPEC", [False], [True], "low_quality"),
        ("nQ", [1, 2], [3, np.nan], "low_quality"),
        ("q_cz", [1, 2, 6], [3, 4, 4], "low_quality"),
    ],
)  # fmt: skip
def test_each_surveys_own_marks(column, bad, good, flag):
    table = field(len(bad + good), **{column: bad + good})
    assert flags(table) == {flag: list(range(len(bad)))}
    (note,) = read_spectra(table).notes
    assert repr(column) in note
    assert f"removed {len(bad)} as {flag}" in note


def test_a_scale_that_is_not_known_is_named_and_left_alone():
    survey = read_spectra(
        field(6, Q=[1, 1, 2, 3, 3, 4], zflag=[14, 2, 9, 3, 4, 4], flag_uv=[1] * 6)
    )
    assert survey.used.all()
    assert "mark of quality: 'Q', 'zflag'." in survey.notes[0]
    assert flags(field(2, mine=[2, 3]), columns={"quality": "mine"}) == {"low_quality": [0]}
    assert flags(field(2, nQ=[2, 3]), columns={"quality": "none"}) == {}


def test_marks_belong_to_the_redshift_with_the_same_ending():
    table = field(2, ZWARN=[0, 4], ZWARN_BEST=[4, 0], ZERR_BEST=[1e-5, 2e-5])
    table["Z_BEST"] = table.pop("z")
    assert flags(table) == {"redshift_warning": [0]}
    assert read_spectra(table).z_error.tolist() == [1e-5, 2e-5]


def test_only_a_cut_on_the_warning_itself_replaces_it():
    table = field(3, ZWARN=[4, 0, 0], ZWARN_MTL=[0, 1, 0])
    assert flags(table, where="ZWARN_MTL == 0") == {"redshift_warning": [0], "failed_where": [1]}
    assert flags(table, where="ZWARN < 5") == {}


def test_simbads_errors_are_in_the_unit_of_each_row():
    table = field(2, rvz_err=[30, 1e-4], rvz_type=["v", "z"])
    table["rvz_redshift"] = table.pop("z")
    np.testing.assert_allclose(read_spectra(table).z_error, [30 / C, 1e-4])


def test_spectra_do_not_take_the_error_of_photometric_rows():
    survey = read_spectra(field(60, z_err=[0] * 20 + [0.003] * 5 + [0.02] * 35))
    assert np.flatnonzero(survey.used).tolist() == list(range(20))
    assert not survey.z_error[:20].any()


def test_grades_that_count_from_the_best_are_named_and_not_used():
    survey = read_spectra(field(100, Q=np.repeat([1, 2, 3, 4], [70, 20, 4, 6])))
    assert survey.used.all() and "'Q'" in survey.notes[-1]


def test_a_code_for_an_error_is_a_blank():
    table = field(5, e_cz=[40, 40, 99, 999, 9999])
    table["cz"] = 299_792.458 * table.pop("z")
    assert 299_792.458 * read_spectra(table).z_error == pytest.approx([40, 40, 99, 40, 40])


def test_a_cluster_at_a_round_redshift_keeps_its_middle():
    rng = np.random.default_rng(0)
    z = np.r_[rng.normal(0.08, 0.0018, 800), rng.uniform(0.02, 0.2, 400)]
    assert "rounded_redshift" not in flags(field(1200) | {"z": z.round(3)})


def test_rounded_redshifts():
    table = field(400)
    z = table["z"]
    assert flags(table | {"z": z.round(4)}) == {}  # a tenth end in 0 by chance
    mixed = table | {"z": np.float32(np.r_[z[:100].round(3), z[100:]])}
    assert flags(mixed) == {"rounded_redshift": list(range(100))}
    assert flags(mixed | {"z_err": [2e-4] * 400}) == {}
    survey = read_spectra(table | {"z": z.round(3)})
    assert survey.used.all()
    assert survey.z_error == pytest.approx(np.std(z - z.round(3)), rel=0.1)
