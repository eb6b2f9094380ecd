import astropy.units as u
import h5py
import numpy as np
import pytest

from outskirts import InputError, Selection
from outskirts.simulations.source import locate
from outskirts.simulations.subfind import groups as subfind
from outskirts.simulations.subfind.catalogue import read_subfind
from tests.planted_catalogue import write_subfind

N = 30


@pytest.fixture
def groups():
    return {
        "GroupPos": np.full((3, 3), 1000.0),
        "GroupVel": np.full((3, 3), 100.0),
        "Group_M_Mean200": [600.0, 400.0, 5000.0],
    }


@pytest.fixture
def subhaloes():
    masses = np.tile([0.5, 10, 0, 0, 1, 0], (N, 1))
    masses[::3, 4], masses[1, 1] = 0, 0.1  # starless, and one nearly without dark matter
    return {
        "SubhaloPos": np.arange(3.0 * N).reshape(N, 3),
        "SubhaloVel": np.full((N, 3), 200.0),
        "SubhaloMassType": masses,
        "SubhaloSFR": np.full(N, 2.0),
        "SubhaloSpin": np.tile([300.0, 0, 400], (N, 1)),
        "SubhaloHalfmassRadType": np.tile([1.0, 2, 0, 0, 8, 0], (N, 1)),
        "SubhaloStellarPhotometrics": np.tile(-np.arange(8.0), (N, 1)),
        "SubhaloFlag": np.arange(N) != 2,
        "SubhaloBHMass": np.arange(N) / 2,
    }


def read(path, own=()):
    return read_subfind(subfind.open_groups(path), Selection(), own)


def test_units_at_redshift_one_match_a_hand_calculation(tmp_path, groups, subhaloes):
    write_subfind(tmp_path, groups, subhaloes, a=0.5)  # and h = 0.5
    catalogue = read(tmp_path)
    first = {name: values[0] for name, values in catalogue.galaxies.items()}
    assert catalogue.simulation.box_size == pytest.approx(150)
    assert first["id"] == 4
    assert first["position"] == pytest.approx([0.024, 0.026, 0.028])
    assert (first["stellar_mass"], first["gas_mass"], first["sfr"]) == pytest.approx(
        (2e10, 1e10, 2)
    )
    assert (first["star_radius"], first["spin"]) == pytest.approx((0.008, 1.0))
    assert first["mag_g"] - first["mag_r"] == 1
    assert catalogue.clusters["velocity"][0] == pytest.approx(first["velocity"])
    assert catalogue.clusters["m200m"] == pytest.approx([1.2e13, 1e14])  # 6e12 Msun/h passes
    assert [cut.removed for cut in catalogue.cuts] == [10, 1, 1, 1]


def test_chunks_and_slabs_change_nothing(tmp_path, groups, subhaloes, monkeypatch):
    whole = read(write_subfind(tmp_path / "one", groups, subhaloes), ["SubhaloBHMass"])
    monkeypatch.setattr(subfind, "SLAB_ROWS", 2)
    folder = write_subfind(tmp_path / "twelve", groups, subhaloes, chunks=12)
    for path in (tmp_path / "twelve", folder, folder / "fof_subhalo_tab_050.10.hdf5"):
        split = read(path, ["SubhaloBHMass"])
        np.testing.assert_equal((split.galaxies, split.clusters), (whole.galaxies, whole.clusters))
        assert split.cuts == whole.cuts
    np.testing.assert_equal(whole.galaxies["SubhaloBHMass"], whole.galaxies["id"] / 2)


def test_illustris_and_camels_layouts(tmp_path, groups, subhaloes):
    del subhaloes["SubhaloFlag"]
    write_subfind(
        tmp_path / "old", groups, subhaloes, 2, name="groups", HubbleParam=None, Omega0=None
    )
    assert read(tmp_path / "old").simulation.cosmology.h == 0.704
    folder = write_subfind(tmp_path / "camels", groups, subhaloes)
    (folder / "fof_subhalo_tab_050.0.hdf5").rename(tmp_path / "groups_090.hdf5")
    assert len(read(tmp_path).galaxies["id"]) == 19


def test_gadget4_names_and_megaparsecs(tmp_path, groups, subhaloes):
    counts = {"Nsubhalos_Total": np.uint64(N), "Nsubhalos_ThisFile": np.uint64(N)}
    header = counts | {"Nsubgroups_Total": None, "BoxSize": 500.0, "UnitLength_in_cm": 3.085678e24}
    catalogue = read(write_subfind(tmp_path, groups, subhaloes, **header))
    assert catalogue.simulation.box_size == pytest.approx(1000)
    assert catalogue.galaxies["id"].dtype.kind == "i"


def test_no_magnitude_is_missing_and_few_particles_are_flagged(tmp_path, groups, subhaloes):
    subhaloes["SubhaloStellarPhotometrics"][4] = 1e37
    subhaloes["SubhaloLenType"] = np.full((N, 6), 12)
    catalogue = read(write_subfind(tmp_path, groups, subhaloes))
    assert np.isnan(catalogue.galaxies["mag_g"][0])
    assert "about 12 star particle" in catalogue.cautions[0]


def drop_positions(path):
    with h5py.File(path, "a") as file:
        del file["Subhalo/SubhaloPos"]


def lose_a_downloaded_field(path):
    drop_positions(path)
    with h5py.File(path, "a") as file:
        file["Subhalo/SubhaloPos"] = h5py.ExternalLink("gone.hdf5", "Subhalo/SubhaloPos")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "3 of the 4 chunks.*chunk 2"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), "050.2.hdf5 is truncated"),
        (drop_positions, "050.2.hdf5.*no SubhaloPos"),
        (lose_a_downloaded_field, "cannot give SubhaloPos"),
    ],
)
def test_damage_is_named(tmp_path, groups, subhaloes, damage, message):
    damage(write_subfind(tmp_path, groups, subhaloes, 4) / "fof_subhalo_tab_050.2.hdf5")
    with pytest.raises(InputError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"Nsubgroups_Total": 31}, "hold 30 rows"),
        ({"HubbleParam": None}, "does not state its cosmology"),
        ({"OmegaLambda": 0.0}, "not a flat"),
        ({"Nsubgroups_Total": 0, "Nsubgroups_ThisFile": 0}, "no groups or no subhaloes"),
    ],
)
def test_unusable_headers(tmp_path, groups, subhaloes, header, message):
    with pytest.raises(InputError, match=message):
        read(write_subfind(tmp_path, groups, subhaloes, **header))


def test_an_absent_snapshot_lists_those_there(tmp_path, groups, subhaloes):
    write_subfind(tmp_path, groups, subhaloes)
    with pytest.raises(InputError, match=r"no snapshot 99\. It has 50"):
        subfind.open_groups(tmp_path, 99)


def test_gadget4_radii_are_physical_already(tmp_path, groups, subhaloes):
    header = {"Nsubhalos_Total": N, "Nsubhalos_ThisFile": N, "Nsubgroups_Total": None}
    subhaloes["SubhaloVmaxRad"] = np.full(N, 3.0)
    galaxies = read(write_subfind(tmp_path, groups, subhaloes, a=0.5, **header)).galaxies
    assert (galaxies["star_radius"][0], galaxies["vmax_radius"][0]) == pytest.approx((0.016, 0.006))


@pytest.mark.parametrize(("elements", "has_colour"), [(10, True), (11, False)])
def test_simba_has_no_colour(tmp_path, groups, subhaloes, elements, has_colour):
    subhaloes["SubhaloGasMetalFractions"] = np.zeros((N, elements))
    catalogue = read(write_subfind(tmp_path, groups, subhaloes, chunks=3))
    assert ("mag_g" in catalogue.galaxies) == has_colour
    assert any("SIMBA" in note for note in catalogue.notes) != has_colour


def test_only_the_targets_of_zooms_are_clusters(tmp_path, groups, subhaloes):
    groups["GroupPrimaryZoomTarget"] = [0, 0, 1]
    subhaloes["SubhaloMassType"][4, 2] = 1
    catalogue = read(write_subfind(tmp_path, groups, subhaloes, chunks=3))
    assert catalogue.clusters["id"].tolist() == [2]
    removed = {cut.reason: cut.removed for cut in catalogue.cuts}
    assert removed["halo is not the target of its zoom"] == 1
    assert removed["contaminated by low-resolution particles"] == 1
    assert "set of zooms" in catalogue.cautions[0]


def test_a_zooms_galaxies_belong_to_its_own_target(tmp_path, groups, subhaloes):
    groups |= {"GroupPrimaryZoomTarget": [1, 0, 1], "GroupOrigHaloID": [7, 7, 9]}
    groups["GroupPos"][2] = 30_000
    subhaloes["SubhaloOrigHaloID"] = np.where(np.arange(N) < 15, 7, 9)
    catalogue = read(write_subfind(tmp_path, groups, subhaloes))
    np.testing.assert_equal(catalogue.nearest_clusters()[1], catalogue.galaxies["id"] >= 15)


def test_haloes_carry_fields_of_their_own_and_cuts_take_quantities(tmp_path, groups, subhaloes):
    write_subfind(tmp_path, groups | {"GroupNsubs": [4, 5, 6]}, subhaloes)
    selection = Selection(min_cluster_mass=(5e13 * u.Msun).to("kg"))
    catalogue = locate(tmp_path).read(selection, own_haloes=["GroupNsubs", "absent"])
    assert catalogue.clusters["GroupNsubs"].tolist() == [6]
    with pytest.raises(InputError, match="`min_dm_mass` must be a number in Msun"):
        Selection(min_dm_mass=1 * u.Mpc)


@pytest.mark.parametrize(
    ("param", "hubble", "speed"), [(0.7, 0.1, 1e5), (1, 0.07, 1e5), (1, 70, 1e2)]
)
def test_gadget4s_hubble_constant(tmp_path, groups, subhaloes, param, hubble, speed):
    header = {"HubbleParam": param, "Hubble": hubble, "UnitVelocity_in_cm_per_s": speed}
    catalogue = read(write_subfind(tmp_path, groups, subhaloes, **header))
    simulation = catalogue.simulation
    assert (simulation.cosmology.h, simulation.box_size) == pytest.approx((0.7, 75 / param))
    assert catalogue.clusters["m200m"][-1] == pytest.approx(5e13 / param)
    assert catalogue.galaxies["velocity"][0] == pytest.approx(200 * speed / 1e5)
