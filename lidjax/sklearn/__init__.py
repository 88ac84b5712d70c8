"""Estimators for scikit-learn's pipelines. Install them with `pip install "lidjax[sklearn]"`."""

from lidjax.sklearn.intrinsic_dimension import IntrinsicDimension
from lidjax.sklearn.neighbors_transformer import NeighborsTransformer
from lidjax.sklearn.outlier_detector import OutlierDetector

__all__ = ["IntrinsicDimension", "NeighborsTransformer", "OutlierDetector"]
