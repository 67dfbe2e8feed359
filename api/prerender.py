"""What the TypeScript client fetches in order to render by itself."""

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, ConfigDict, Field
from rest_framework.request import Request

from api.base import ApiView
from api.render import BundleChoice, unless_held
from ondol.prerender import Prerender, prerender, with_blank_cases
from ondol.split import DRAWS, Split
from templates_app.serving import releases
from templates_app.serving.releases import Served


class PrerenderCall(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    texts: dict[str, str] = Field(description="What to put in place of these variables' holes.")
    label: str | None = None
    version: int | None = None
    model: str | None = None
    draw: int | None = Field(
        None, ge=0, lt=DRAWS, description="Chooses a canary's side, else the stable one."
    )


class CanaryPrerender(BaseModel):
    split: Split
    prerender: Prerender | None


class PrerenderAnswer(BaseModel):
    etag: str = Field(description="The same for all prerenders of one state of one version.")
    prerender: Prerender | None = Field(description="Null where only the server can render.")
    canary: CanaryPrerender | None = Field(None, description="The label's other side. A POST leaves it out.")


class PrerenderView(ApiView):
    renders = True

    @extend_schema(
        operation_id="fetch_prerender",
        tags=["render"],
        parameters=[BundleChoice, OpenApiParameter("If-None-Match", location="header")],
        responses={200: PrerenderAnswer, 304: None},
    )
    def get(self, request: Request, name: str) -> HttpResponse:
        """A render with a hole for each variable. 304 while its ETag stands."""
        served = releases.find_bundle(self.actor, name, **self.query(BundleChoice))
        return unless_held(request, served.etag, lambda: _both_sides(served).model_dump_json())

    @extend_schema(
        operation_id="prerender_with_texts", tags=["render"], request=PrerenderCall, responses=PrerenderAnswer
    )
    def post(self, request: Request, name: str) -> HttpResponse:
        """The same, with the texts that shape the request in place. Nothing is stored."""
        call = self.parsed(PrerenderCall)
        served = releases.find(self.actor, name, call.label, call.version, call.model)
        side = served.side(call.draw)
        answer = PrerenderAnswer(
            etag=served.etag, prerender=prerender(side.release, side.renderer, call.texts)
        )
        return HttpResponse(answer.model_dump_json(), "application/json")


def _both_sides(served: Served) -> PrerenderAnswer:
    answer = PrerenderAnswer(etag=served.etag, prerender=_prerender(served))
    if canary := served.canary:
        answer.canary = CanaryPrerender(split=canary.split, prerender=_prerender(canary.served))
    return answer


def _prerender(served: Served) -> Prerender | None:
    return with_blank_cases(served.release, served.renderer)


urlpatterns = [path("templates/<str:name>/prerender", PrerenderView.as_view(), name="prerender")]
