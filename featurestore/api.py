"""The functions whose arguments are a request's fields: `evaluate(store, "lbp", cv=10)` serves an `EvaluateRequest`."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from featurestore.requests import AddRequest, EvaluateRequest, ExtractRequest, RunRequest, TrainRequest
from featurestore.storage.store import Store

if TYPE_CHECKING:
    from featurestore.datasets.added import Added
    from featurestore.evaluation.run import Run
    from featurestore.extraction.extracted import Extracted
    from featurestore.extraction.trained import Trained
    from featurestore.studies.study import Study

_P = ParamSpec("_P")
_Request = TypeVar("_Request")
_Result = TypeVar("_Result")


def _taking(
    request: Callable[_P, _Request],
) -> Callable[[Callable[[Store, _Request], _Result]], Callable[Concatenate[Store, _P], _Result]]:
    def decorate(serve: Callable[[Store, _Request], _Result]) -> Callable[Concatenate[Store, _P], _Result]:
        def call(store: Store, /, *arguments: _P.args, **keywords: _P.kwargs) -> _Result:
            return serve(store, request(*arguments, **keywords))

        parameters = [Parameter("store", Parameter.POSITIONAL_ONLY), *signature(request).parameters.values()]
        call.__dict__["__signature__"] = signature(serve).replace(parameters=parameters)
        call.__name__, call.__qualname__, call.__doc__ = serve.__name__, serve.__name__, request.__doc__
        return call

    return decorate


@_taking(AddRequest)
def add(store: Store, request: AddRequest) -> "Added":
    from featurestore.extraction import adding

    return adding.add(store, request)


@_taking(ExtractRequest)
def extract(store: Store, request: ExtractRequest) -> "Extracted":
    from featurestore.extraction import extracting

    return extracting.extract(store, request)


@_taking(TrainRequest)
def train(store: Store, request: TrainRequest) -> "Trained":
    from featurestore.extraction import training

    return training.train(store, request)


@_taking(EvaluateRequest)
def evaluate(store: Store, request: EvaluateRequest) -> "Run":
    from featurestore.evaluation import evaluating

    return evaluating.evaluate(store, request)


@_taking(RunRequest)
def run(store: Store, request: RunRequest) -> "Study":
    from featurestore.studies import running

    return running.run(store, request)
