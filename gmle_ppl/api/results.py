"""Results that print, render and save themselves. Each method imports only what it needs."""

from gmle_ppl.atomic import FilePath
from gmle_ppl.comparison.comparison import BaseComparison
from gmle_ppl.comparison.contrast import BaseContrast
from gmle_ppl.comparison.result import BaseResult


class _Presented(BaseResult):
    def to_csv(self) -> str:
        """Return `full_table` as CSV in which no label can act as a spreadsheet formula."""
        from gmle_ppl.report.text import safe_csv

        return safe_csv(self.full_table)

    def to_html(self, path: FilePath | None = None, *, tipping_point: float | None = None) -> str:
        """Return a self-contained report, and write it to `path` if one is given.

        `tipping_point` is a value whose tipping point to show; a contrast shows that of no effect.
        The report fits nothing, so its ladder has floors only if `ladder` has been called.
        """
        from gmle_ppl.report.page import render_page

        return render_page(self, path, tipping_point=tipping_point)

    def save(self, path: FilePath) -> None:
        """Write everything, trace included, to one netCDF file that `load` opens."""
        from gmle_ppl.saving import save

        save(self, path)

    def __repr__(self) -> str:
        from gmle_ppl.report.text import result_text

        return result_text(self)

    def _repr_html_(self) -> str:
        from gmle_ppl.report.page import render_summary

        return render_summary(self)


class Comparison(BaseComparison, _Presented):
    """The estimates of one mean proportion. Made by `compare`.

    Attributes
    ----------
    table
        A row for each estimator, with its "estimate", "low", "high" and "remark".
    sample
        The data, with the choices that were made in its `spec`.
    fits
        The fit behind each row.
    misfits
        A sentence for each check on which the data contradict a model.
    confidence_level
        Of every interval.
    seed
        Pass it as `rng` to get the same result again.
    whole, label
        For one of `domains`, the comparison that it is part of, and its label there.
    """


class Contrast(BaseContrast, _Presented):
    """The estimates of one arm against another. Made by `contrast`.

    Attributes
    ----------
    table
        The same rows and columns as a comparison's, for the measure.
    measure
        "difference", "ratio" or "odds_ratio".
    treated, control
        Each arm's own comparison.
    """

    treated: Comparison
    control: Comparison


def load(path: FilePath) -> Comparison | Contrast:
    """Read a result that ``result.save`` wrote. Nothing is refitted, and no code in it is run.

    Parameters
    ----------
    path
        The netCDF file.

    Returns
    -------
    Comparison or Contrast
        With its data, fits, trace and domains.

    Raises
    ------
    ValueError
        If the file is not a saved result, is damaged, or has a newer format.
    """
    from gmle_ppl import saving

    return saving.load(path, comparison=Comparison, contrast=Contrast)
