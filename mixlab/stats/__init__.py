"""Bootstrap intervals, comparisons and agreement, over the one score table.

A score table is a long DataFrame with the columns ``system``, ``condition``, ``item``, ``cluster``, any
grouping columns, ``metric``, ``numerator`` and ``denominator``. A score is the sum of the numerators over
the sum of the denominators, and resampling redraws whole clusters.
"""
