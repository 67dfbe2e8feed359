from django.apps import AppConfig


class AlertsConfig(AppConfig):
    name = "templates_app.alerts"

    def ready(self) -> None:
        from templates_app.alerts import delivery
        from templates_app.teams import audit

        audit.recorded.connect(delivery.announce_change)
