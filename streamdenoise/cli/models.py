from streamdenoise.cli.printing import print_table


def models() -> None:
    """List the models, their cost and whether they are ready."""
    from streamdenoise.models.catalogue import CATALOGUE, cache_folder
    from streamdenoise.models.cost import cost_of

    rows = []
    for name, entry in CATALOGUE.items():
        parameters, multiply_adds = cost_of(entry.architecture, entry.shape)
        state = "needs --weights" if entry.path is None else "downloads on first use"
        state = "ready" if entry.path and entry.path.exists() else state
        rows.append(
            [name, entry.about, f"{parameters:,}", f"{multiply_adds:,}", entry.licence, state]
        )
    print_table(["Model", "", "Parameters", "Multiply-adds per pixel", "Licence", "State"], rows)
    print(f"\nDownloads are kept in {cache_folder()}")
