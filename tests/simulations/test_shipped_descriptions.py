"""Files laid out as SOAP and CAESAR write them, at z = 1, are read as they are."""

from importlib.resources import files

import h5py
import numpy as np
import pytest

from outskirts import InputError, Selection
from outskirts.simulations.source import locate

MPC, MSUN = 3.08567758e24, 1.98841e33  # in cgs
TIME = MPC / 1e5  # SWIFT's unit, Mpc / (km/s)
POSITION = np.array([[10.0, 10, 10], [11, 10, 10], [60, 70, 80]])  # comoving Mpc


@pytest.fixture
def soap(tmp_path):
    with h5py.File(tmp_path / "halo_properties_0057.hdf5", "w") as file:
        file.create_group("Header").attrs.update({"BoxSize": [100.0] * 3, "Redshift": [1.0]})
        cosmology = {"h": [0.681], "Omega_m": [0.3046], "Omega_b": [0.0486]}
        file.create_group("Cosmology").attrs.update(cosmology)

        def write(name, values, mass=0, length=0, time=0, a=0):
            name = name if "/" in name else f"BoundSubhalo/{name}"
            file[name] = np.array(values, "f4")
            factor = (1e10 * MSUN) ** mass * MPC**length * TIME**time * 0.5**a
            file[name].attrs.update(
                {"Conversion factor to physical CGS (including cosmological corrections)": [factor]}
                | {"U_M exponent": [mass], "U_L exponent": [length], "U_t exponent": [time]}
                | {"Masked": False}
            )
            return file[name]

        write("InputHalos/HaloCentre", POSITION, length=1, a=1)
        write("CentreOfMassVelocity", np.full((3, 3), 400), length=1, time=-1, a=1)
        for name, mass in {"Stellar": 2, "Gas": 3, "DarkMatter": 95, "Total": 100}.items():
            write(f"{name}Mass", [mass] * 3, mass=1)
        write("StarFormationRate", [97.78] * 3, mass=1, time=-1)
        write("HalfMassRadiusStars", [0.01] * 3, length=1, a=1)
        write("GasMassFractionInMetals", [0.02] * 3)
        write("NumberOfStarParticles", [100, 99, 500])
        write("HalfMassRadiusDarkMatter", [0.1, 0, 0.1], length=1, a=1).attrs.update(
            mask := {"Masked": True, "Mask Threshold": 100}
            | {"Mask Datasets": ["BoundSubhalo/NumberOfStarParticles"]}
        )
        write("StellarLuminosity", np.outer([1, 0, 1], 10.0 ** np.arange(7, 16))).attrs.update(mask)
        write("AngularMomentumDarkMatter", [[57, 0, 76]] * 3, mass=1, length=2, time=-1, a=2)
        matrix = [[100, 200, 900, 7, 7, 7]] * 3
        write("DarkMatterVelocityDispersionMatrix", matrix, length=2, time=-2)
        write("SO/200_mean/TotalMass", [2e4, 0, 100], mass=1)
        write("SO/200_mean/SpinParameter", [0.03, 0, 0.05])
    return tmp_path / "halo_properties_0057.hdf5"


def test_soap(soap):
    catalogue = locate(soap).read(Selection(), own_haloes=["SO/200_mean/SpinParameter"])
    simulation, galaxies = catalogue.simulation, catalogue.galaxies
    assert (simulation.box_size, simulation.redshift, simulation.cosmology.h) == (100, 1, 0.681)
    np.testing.assert_allclose(galaxies["position"], POSITION, rtol=1e-6)
    expected = {"stellar_mass": 2e10, "sfr": 1, "star_radius": 0.005, "gas_metallicity": 0.02}
    expected |= {"dm_radius": 0.05, "mag_g": -20, "mag_r": -22.5, "spin": 0.25, "dispersion": 20}
    assert {name: galaxies[name][0] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert galaxies["velocity"][0, 0] == pytest.approx(200)
    assert np.isnan([galaxies["mag_g"][1], galaxies["dm_radius"][1]]).all()  # too few particles
    assert catalogue.clusters["m200m"] == pytest.approx([2e14], rel=1e-5)
    assert catalogue.clusters["SO/200_mean/SpinParameter"] == pytest.approx([0.03])
    assert "has met no real file" in catalogue.notes[0]


def test_galaxies_of_a_few_particles_are_left_out(soap):
    with h5py.File(soap, "a") as file:
        file["BoundSubhalo/NumberOfStarParticles"][1] = 1
    catalogue = locate(soap).read(Selection())
    assert catalogue.galaxies["id"].tolist() == [0, 2]
    assert catalogue.cuts[-1].reason == "fewer than 10 star particles"
    assert "star particle" in catalogue.cautions[0]
    assert len(locate(soap).read(Selection(min_stellar_mass=0)).galaxies["id"]) == 3


def test_an_extract_without_the_counts_of_particles(soap):
    with h5py.File(soap, "a") as file:
        del file["BoundSubhalo/NumberOfStarParticles"]
    radius = locate(soap).read(Selection()).galaxies["dm_radius"]
    np.testing.assert_allclose(radius, [0.05, np.nan, 0.05], rtol=1e-5)


def test_a_copy_of_the_shipped_description_can_be_changed(soap):
    text = (files("outskirts.simulations.described") / "soap.toml").read_text()
    text, path = text.replace("halo_properties.hdf5", soap.name), soap.with_name("mine.toml")
    path.write_text(text.replace("BoundSubhalo/StellarMass", "BoundSubhalo/GasMass"))
    assert locate(path).read(Selection()).galaxies["stellar_mass"][0] == pytest.approx(3e10, 1e-5)
    for old, new, message in [
        ('HaloCentre"', 'HaloCentre", unit = "pMpc"', "but the table itself says"),
        ('/StellarMass"', '/Stars"', "no column 'BoundSubhalo/Stars'"),
        ("Cosmology/h", "Header/h", "no one number in Header/h"),
    ]:
        path.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            locate(path).read(Selection())


@pytest.mark.parametrize("centre", ["minpotpos", "pos"])
def test_caesar(tmp_path, centre):
    datasets = {
        "galaxy_data/pos": (1000 * POSITION, b"kpccm"),
        "galaxy_data/vel": (np.full((3, 3), 300.0), b"km/s"),
        "galaxy_data/sfr": ([1.0, 0, 2], b"Msun/yr"),
        "galaxy_data/dicts/masses.stellar": ([1e11, 1e8, 1e10], b"Msun"),
        "galaxy_data/dicts/masses.gas": ([1e9, 0, 1e10], b"Msun"),
        "galaxy_data/dicts/masses.dm": ([0.0] * 3, b"Msun"),
        "galaxy_data/dicts/radii.stellar_half_mass": ([8.0, 1, 4], b"kpccm"),
        "galaxy_data/dicts/metallicities.stellar": ([0.02] * 3, b"dimensionless"),
        "halo_data/pos": (1000 * POSITION[::2] + 50, b"kpccm"),
        f"halo_data/{centre}": (1000 * POSITION[::2], b"kpccm"),
        "halo_data/vel": (np.zeros((2, 3)), b"km/s"),
        "halo_data/dicts/virial_quantities.m200c": ([1e14, 1e12], b"Msun"),
    }
    with h5py.File(tmp_path / "m100n1024_105.hdf5", "w") as file:
        file.create_group("simulation_attributes").attrs.update(
            boxsize=147_058.8, redshift=1.0, hubble_constant=0.68, omega_matter=0.3
        )
        for name, (values, unit) in datasets.items():
            file[name] = values
            file[name].attrs["unit"] = np.bytes_(unit)
    catalogue = locate(tmp_path / "m100n1024_105.hdf5").read(Selection())
    assert catalogue.simulation.box_size == pytest.approx(147.0588)
    np.testing.assert_allclose(catalogue.galaxies["position"], POSITION[::2])
    assert catalogue.galaxies["star_radius"] == pytest.approx([0.004, 0.002])
    np.testing.assert_allclose(catalogue.clusters["position"], POSITION[:1])
    assert not {"dm_mass", "mag_g"} & set(catalogue.galaxies)
    assert 1.05e14 < catalogue.clusters["m200m"].item() < 1.15e14
