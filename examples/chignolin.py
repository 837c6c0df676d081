"""Folds the 166-atom chignolin, YYDPETGTWY, from an extended chain into its hairpin."""

import openmmdoob as doob
from openmm import app
from openmmdoob.peptide import build_peptide

SEQUENCE = "YYDPETGTWY"
# φ, ψ and the side-chain χ angles of folded GYDPETGTWG, in degrees. Its terminal glycines do not
# determine the conformation of a tyrosine, so the terminal residues have β-strand angles.
HAIRPIN_ANGLES = [
    (-120, 140, 180, 80),
    (-71, 117, 177, 88),
    (-81, 115, -161, -43),
    (-78, -34, 22, -21),
    (-68, -55, -72, -141, -33),
    (-80, -22, -56),
    (63, 59),
    (-145, 150, -28),
    (-88, 120, -116, 145),
    (-120, 140),
]
EXTENDED_ANGLES = [(-70 if letter == "P" else -120, 140) for letter in SEQUENCE]


def main() -> None:
    topology, extended = build_peptide(SEQUENCE, EXTENDED_ANGLES)
    _, hairpin = build_peptide(SEQUENCE, HAIRPIN_ANGLES)
    force_field = app.ForceField("amber14-all.xml", "implicit/gbn2.xml")
    system = force_field.createSystem(topology, constraints=app.HBonds)
    transition = doob.Transition(system, topology, extended, hairpin)
    print(transition)
    model = doob.train(transition)
    model.save("chignolin.pt")
    paths = doob.sample(model, 32, stride=50)
    print(paths)
    paths.to_mdtraj(0).save("folding.pdb")


if __name__ == "__main__":
    main()
