"""Results that print, render and save themselves. Each method imports only what it needs."""

from gmle_ppl.atomic import FilePath, check_writable, write_atomically
from gmle_ppl.comparison.comparison import BaseComparison
from gmle_ppl.comparison.contrast import BaseContrast
from gmle_ppl.comparison.result import BaseResult


class _Presented(BaseResult):
    def to_csv(self) -> str:
        """Return `full_table` as CSV in which no label can act as a spreadsheet formula."""
        from gmle_ppl.report.tables import safe_csv

        return safe_csv(self.full_table)

    def to_html(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        outcome: str | None = None,
        leading: str | None = None,
        tipping_point: float | None = None,
    ) -> str:
        """Return a self-contained report, and write it to `path` if one is given.

        The report fits nothing, so its ladder has floors only if `ladder` has been called.

        Parameters
        ----------
        title
            The page's heading. The default names the outcome and the domains.
        outcome
            What a success is, in the reader's words, such as "voted".
        leading
            The row that gives the answer, the domains and the assumptions.
        tipping_point
            A value whose tipping point to show. A contrast's default is no effect.
        """
        from gmle_ppl.comparison.findings import Findings
        from gmle_ppl.report.page import render_page

        if path is not None:
            check_writable(path)
        page = render_page(Findings.of(self.led_by(leading), tipping_point), title, outcome)
        if path is not None:
            write_atomically(path, page.encode())
        return page

    def save(self, path: FilePath) -> None:
        """Write everything, trace included, to one netCDF file that `load` opens."""
        from gmle_ppl.saving import save

        save(self, path)

    def __repr__(self) -> str:
        from gmle_ppl.report.tables import result_text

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
