"""Real surveys and simulated domains, against what is known of their truth."""

import numpy as np

import gmle_ppl as gp
from benchmarks.designs import domain_survey, reference_table
from benchmarks.reporting import fresh_seed, print_table
from gmle_ppl.samples import sizes
from gmle_ppl.simulation import Design, run_study


def cces(sample="", **options):
    table = reference_table("cces18_cells")
    return gp.Strata(table[f"X{sample}"], table[f"K{sample}"], size=table["N"], **options)


def real_rows(seed):
    people = gp.Strata.from_respondents
    columns = ["state", "age", "edu", "female", "black"]
    frame = reference_table("election88_frame")
    polls = people(
        reference_table("election88_polls"), outcome="bush", strata=columns, frame=frame, size="N"
    )
    hiv = people(
        reference_table("thornton_hiv"),
        outcome="hiv",
        strata="village",
        responded="got",
        missing=[-1],
    )
    canvass = reference_table("canvass_2001").query("arm == 'Treatment'")
    canvass["voted01"] = canvass["voted01"].where(canvass["reached"] == "Yes")
    turfs = people(
        canvass,
        outcome="voted01",
        success="Voted",
        strata=["city", "turf", "voted00"],
        responded="reached",
    )
    cases = {
        "CCES 2018, 5,000 people": (cces(), 0.4315),
        "CCES 2018, a skewed sample": (cces("_biased"), 0.4315),
        "1988 election polls": (polls, 0.537),
        "Thornton's HIV tests": (hiv, 0.064),
        "2001 canvass": (
            gp.Strata(turfs.successes, turfs.trials, turfs.invited, turfs.invited),
            0.3088,
        ),
    }
    for name, (strata, truth) in cases.items():
        yield name, f"{truth:g}", *summary(gp.compare(strata, rng=seed))
    smokers, columns = gp.datasets.nhefs(), ["sex", "race", "age"]
    frame = smokers.groupby(columns).size().reset_index(name="size").eval("invited = size")
    arms = (
        people(smokers, outcome="death", strata=columns, frame=frame, where={"qsmk": q})
        for q in (1, 0)
    )
    yield "NHEFS, quitting minus not", "-0.004", *summary(gp.contrast(*arms, rng=seed))


def summary(result):
    table = result.table
    spans = (
        "{estimate:.3f} ({low:.3f}, {high:.3f})".format(**table.loc[row])
        for row in ("gmle", "posterior")
    )
    return *(f"{table.loc[row, 'estimate']:.3f}" for row in ("collapse", "naive")), *spans


def bias_rows(seed):
    table = reference_table("chem97_schools")
    pupils = gp.Strata(table["X"], table["K"], size=table["K"])

    def minority(rng):
        strata = domain_survey(rng)
        return strata.select(strata.keys["minority"])

    designs = [
        Design.thinned(f"Chem97 over pupils, thinned to {r:.0%}", pupils, r) for r in (0.05, 0.2)
    ]
    designs.append(Design("A domain at 0.2, a tenth of the population", minority, 0.2))
    gmle, posterior = (
        run_study(designs, [name], repetitions=runs, rng=seed, n_jobs=-1).squeeze("estimator")
        for name, runs in (("gmle_point", 200), ("posterior", 20))
    )
    for design in designs:
        rows = (study.sel(design=design.name) for study in (gmle, posterior))
        yield design.name, *(f"{row['bias']:+.4f} ± {row['bias_mcse']:.4f}" for row in rows)


def approximation_row():
    default = gp.fit_gmle(cces()).estimate
    finer_grid = gp.fit_gmle(cces(), grid=80).estimate
    sizes.BINS_PER_DOUBLING *= 8
    finer_bins = gp.fit_gmle(cces()).estimate
    return np.abs(np.array([finer_grid, finer_bins]) - default)


if __name__ == "__main__":
    seed = fresh_seed()
    print_table(["data", "benchmark", "collapse", "naive", "GMLE", "posterior"], real_rows(seed))
    print_table(["design", "bias of the GMLE", "of the posterior"], bias_rows(seed))
    print_table(
        ["CCES estimate moves: grid doubled", "size bins 8 times finer"], [approximation_row()]
    )
