import numpy as np
import pytest

from imaging.data.dataset import read_dataset
from imaging.data.patient_hashes import counter_columns, hash_patients, known_patient_rows
from imaging.data.patients import column_kind, find_groups, normalise_id

PATIENTS = [f"P{row // 3:03}" for row in range(90)]


def grouped(chosen=None, **columns):
    columns = {name: [str(cell) for cell in cells] for name, cells in columns.items()}
    return find_groups(columns, columns.__getitem__, len(next(iter(columns.values()))), chosen)


def test_headers_are_known_in_their_usual_spellings():
    for header in [
        "PatientID",
        "patient_id",
        "Patient No.",
        "Patient #",
        "MRN",
        "Pat-Nr",
        "ID patient",
        "Subject",
    ]:
        assert column_kind(header) == "patient", header
    for header in ["donor", "Egg donor ID", "cow", "Animal_no"]:
        assert column_kind(header) == "donor", header
    for header in ["Patient age", "PT", "id", "age_group", "Donor eggs", "female", "hospital", "hospital_id"]:
        assert column_kind(header) is None, header


def test_ids_differ_by_more_than_their_spelling():
    for same in [["7", "007", "7.0", "7,00", " 7 "], ["P007", "p7", "P 07", "p-7"], ["0", "000", "0.0"]]:
        assert len(set(map(normalise_id, same))) == 1
    different = ["1", "10", "100", "101", "11", "1.1", "1.10", "1.01", "1-12", "11-2", "0", ""]
    assert len(set(map(normalise_id, different))) == len(different)


def test_group_is_tied_to_the_patient():
    found = grouped(group=[row // 6 for row in range(90)], PatientID=PATIENTS)
    assert found.groups.tolist() == [row // 6 for row in range(90)]
    assert found.sentence == "Rows are grouped by 'PatientID' and 'group': 15 groups."
    assert grouped(group=range(90), MRN=PATIENTS).groups.tolist() == [row // 3 for row in range(90)]


@pytest.mark.parametrize(
    "arms",
    [
        ["AB"[row // 3 % 2] for row in range(90)],
        [["control", "1", "2", "5", "10", "20"][row // 15] for row in range(90)],
        np.random.default_rng(0).integers(12, size=90),
    ],
)
def test_an_arm_is_not_tied(arms):
    found = grouped(Group=arms, patient=PATIENTS)
    assert found.columns == ["patient"] and found.groups.max() == 29
    assert "'Group' is not used" in found.sentence


def test_donors_tie_their_recipients_unless_the_column_is_yes_or_no():
    found = grouped(patient="abcd", donor=["D1", "", "d01", "NA"])
    assert found.groups.tolist() == [0, 1, 0, 2] and not found.unidentified
    assert grouped(patient="abcd", donor=["yes", "no", "No", "yes"]).columns == ["patient"]
    assert grouped(patient=["a", "n/a", ""], group="xyz").unidentified == [1, 2]


def test_an_anonymised_name_does_not_join_the_patients():
    assert grouped(PatientName=["ANON"] * 90, PatientID=PATIENTS).columns == ["PatientID"]
    assert grouped(PatientID=["7"] * 4, group="abcd").groups.tolist() == [0] * 4


def test_a_chosen_column_never_splits_a_patient():
    assert grouped("dish", dish="abcd", patient="xxyz", group="gggg").groups.tolist() == [0, 0, 1, 2]
    assert grouped("none", patient="xxy").groups.tolist() == [0, 1, 2]


def test_groups_are_the_linked_rows_in_any_order():
    rng = np.random.default_rng(0)
    for _ in range(20):
        patient, donor = rng.integers(2, 30, (2, 25))
        linked = (patient[:, None] == patient) | (donor[:, None] == donor)
        reachable = np.linalg.matrix_power(linked.astype(float), 25) > 0
        groups, order = grouped(patient=patient, donor=donor).groups, rng.permutation(25)
        assert np.array_equal(groups[:, None] == groups, reachable)
        assert np.array_equal(grouped(patient=patient[order], donor=donor[order]).groups, groups[order])


def test_stored_hashes_find_training_patients_and_merge():
    first = hash_patients(grouped(patient=["Smith007", "Jones", "Held"]), [0, 1], ["a"])
    second = hash_patients(grouped(group=["Brown", "Jones"]), [0, 1], ["b"])
    assert not set(first) & set(second) and "smith" not in str(first).casefold()
    later = grouped(PatientID=["Held", "smith 7", "Brown", "New"])
    assert known_patient_rows(later, first) == [1]
    assert known_patient_rows(later, {*first, *second}) == [1, 2]


def test_equal_numbers_are_not_always_the_same_patient():
    stored = hash_patients(grouped(group=range(6)), range(6), ["a"])
    assert counter_columns(grouped(group=[0, 1, 1, 2])) == ["group"]
    assert known_patient_rows(grouped(group=[0, 1, 1, 2]), stored) == []
    assert known_patient_rows(grouped(group=[4, 5, 6, 7]), stored) == [0, 1]
    stored = hash_patients(grouped(patient=range(6)), range(6), ["a"])
    assert known_patient_rows(grouped(patient=[0, 1]), stored) == [0, 1]
    assert known_patient_rows(grouped(patient=[8, 9], donor=[3, 4]), stored) == []


def test_without_patients_the_planes_of_an_embryo_stay_together(embryos, edited):
    def groups(**cells):
        table = edited(
            embryos, lambda n, row: {"image": row["image"]} | {k: cell(n) for k, cell in cells.items()}
        )
        return read_dataset(table).grouping

    assert groups(EmbryoID=lambda n: f"E{n // 3}").groups.max() + 1 == 20
    assert groups(embryo=lambda n: n % 6, patient=lambda n: n // 6).columns == ["patient"]
    assert not groups(embryo=lambda n: ["good", "poor"][n % 2]).columns
