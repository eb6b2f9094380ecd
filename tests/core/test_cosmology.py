import astropy.cosmology as theirs
import astropy.units as u
import numpy as np
import pytest
from astropy.table import Column, MaskedColumn
from astropy.utils.masked import Masked
from colossus.halo import concentration, mass_defs, mass_so

from outskirts import Cosmology, InputError
from outskirts.core.cosmology import convert_mass, using
from outskirts.core.quantities import values_of

PLANCK = Cosmology()


@pytest.mark.parametrize("definition", ["500c", "200C", "2500c", "180m", "vir"])
@pytest.mark.parametrize("z", [0, 0.7])
def test_any_overdensity_agrees_with_colossus(definition, z):
    with using(PLANCK):
        rival = mass_so.M_to_R(1e14 * PLANCK.h, z, definition.lower()) / 1000 / PLANCK.h
    assert PLANCK.radius(1e14, z, definition) == pytest.approx(rival, rel=1e-4)


@pytest.mark.parametrize("definition", ["200", "fof", "0c", "-200c", 200, None])
def test_other_definitions_are_refused_by_name(definition):
    with pytest.raises(InputError, match=f"Unknown mass definition {definition!r}"):
        PLANCK.radius(1e14, 0, definition)


def test_a_quantity_in_gives_a_quantity_out():
    plain = PLANCK.radius(1e14, 0, "200c")
    assert not isinstance(plain, u.Quantity)
    for mass in ((1e14 * u.Msun).to("kg"), 14 * u.dex(u.Msun), Column([1e4], unit="1e10 Msun")):
        assert PLANCK.radius(mass, 0, "200c").to_value("Mpc") == pytest.approx(plain)
    with pytest.raises(InputError, match="`mass` must be a number in Msun"):
        PLANCK.radius(1 * u.Mpc, 0, "200c")
    with pytest.raises(InputError, match="`z` must be a number with no unit"):
        PLANCK.radius(1e14, 7000 * u.km / u.s, "200c")


def test_masked_values_are_not_data():
    column = MaskedColumn([1, 2], mask=[False, True], unit="kpc")
    for masked in (column, u.Quantity(column.data.data, "kpc") * Masked([1, 1], [False, True])):
        np.testing.assert_equal(values_of(masked, "pc", "r"), [1000, np.nan])


def test_astropys_cosmologies():
    assert Cosmology.of(theirs.FlatLambdaCDM(70, 0.3)) == Cosmology(0.7, 0.3)
    assert Cosmology.of(theirs.LambdaCDM(70, 0.3, 0.7)) == Cosmology(0.7, 0.3)
    assert Cosmology.of(None) == Cosmology.of(PLANCK) == PLANCK
    ours = Cosmology.of(theirs.Planck18)
    assert ours.sigma8 == 0.8102
    assert ours.hubble(1) == pytest.approx(theirs.Planck18.H(1).value, rel=0.0025)


@pytest.mark.parametrize(
    ("cosmology", "fault"),
    [
        (theirs.LambdaCDM(70, 0.3, 0.6), "LambdaCDM is curved"),
        (theirs.FlatwCDM(70, 0.3, w0=-0.9), "w other than -1"),
        (theirs.Flatw0waCDM(70, 0.3, wa=0.3), "w other than -1"),
        (theirs.FlatLambdaCDM(70, 0.3, Tcmb0=2.7, m_nu=0.5), "heavy neutrinos"),
        ("Planck18", "not 'Planck18'"),
    ],
)
def test_what_flat_lambda_cdm_cannot_stand_for(cosmology, fault):
    with pytest.raises(InputError, match=fault):
        Cosmology.of(cosmology)


@pytest.mark.parametrize("wanted", ["200m", "500c", "2500c", "vir"])
def test_masses_at_their_own_redshifts_agree_with_colossus_one_by_one(wanted):
    mass, z = np.array([3e12, 2e14, 1.5e15, 7e13]), np.array([0, 0.0234, 0.0271, 1.456])
    with using(PLANCK):
        rival = [
            mass_defs.changeMassDefinition(
                m, concentration.concentration(m, "200c", at, "diemer19"), at, "200c", wanted
            )[0]
            for m, at in zip(mass * PLANCK.h, z, strict=True)
        ]
    ours = convert_mass(mass, z, PLANCK, "200c", wanted)
    np.testing.assert_allclose(ours * PLANCK.h, rival, rtol=1e-3)
    np.testing.assert_allclose(convert_mass(ours, z, PLANCK, wanted, "200c"), mass, 1e-4)


def test_a_missing_mass_or_redshift_converts_to_nan():
    masses = convert_mass([np.nan, 1e14, 1e14], [0.1, np.nan, 0.1], PLANCK, "200c", "500c")
    assert np.isnan(masses).tolist() == [True, True, False]
    assert convert_mass(1e14, 0.1, PLANCK, "200c", "500c") == masses[2]


@pytest.mark.parametrize("cosmology", [PLANCK, Cosmology(omega_m=0.25)])
@pytest.mark.parametrize("definition", ["200m", "500c", "vir"])
@pytest.mark.parametrize("z", [0.0, 0.337, 1.495, 1.505])
def test_a_mass_is_converted_as_by_colossus_whether_or_not_it_is_stored(cosmology, definition, z):
    m200c = np.array([2e12, 7e14]) * cosmology.h
    with using(cosmology):
        c200c = concentration.concentration(m200c, "200c", z, model="diemer19")
        rival = mass_defs.changeMassDefinition(m200c, c200c, z, "200c", definition)[0]
    ours = convert_mass(m200c / cosmology.h, z, cosmology, "200c", definition)
    assert ours * cosmology.h == pytest.approx(rival, rel=3e-4)
