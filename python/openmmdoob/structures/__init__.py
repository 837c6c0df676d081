"""Structure file formats, atom matching, missing atoms, and the System and peptide builders."""
