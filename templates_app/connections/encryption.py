"""Secrets at rest. The key comes from the server's secret, so a copy of the database alone reveals none."""

import base64
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.apps import apps
from django.conf import settings
from django.db import models, transaction
from django.utils.crypto import salted_hmac

if TYPE_CHECKING:
    _TextField = models.TextField[str, str]
else:
    _TextField = models.TextField


class Unreadable(str):
    """What another secret encrypted. It reads as empty and is saved back untouched, so nothing is lost."""

    token: str


class EncryptedTextField(_TextField):
    """Plain in Python and encrypted in the database, so it cannot be filtered on."""

    def get_prep_value(self, value: Any) -> Any:
        if isinstance(value, Unreadable):
            return value.token
        return _cipher().encrypt(value.encode()).decode() if value else value

    def from_db_value(self, token: str | None, *_: Any) -> str | None:
        try:
            return _cipher().decrypt(token).decode() if token else token
        except InvalidToken:
            unreadable = Unreadable()
            unreadable.token = str(token)
            return unreadable


def encrypt_again() -> tuple[int, int]:
    """Puts every encrypted field under the current secret. Counts the values done, and the unreadable."""
    done = unreadable = 0
    for model in apps.get_models():
        rows = model._default_manager
        for field in model._meta.get_fields():
            if not isinstance(field, EncryptedTextField):
                continue
            with transaction.atomic():
                for pk, value in list(rows.select_for_update().values_list("pk", field.name)):
                    unreadable += isinstance(value, Unreadable)
                    if value:
                        done += rows.filter(pk=pk).update(**{field.name: value})
    return done, unreadable


def _cipher() -> MultiFernet:
    return _cipher_for(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)


@lru_cache(maxsize=2)
def _cipher_for(*secrets: str) -> MultiFernet:
    keys = (salted_hmac("ondol.encryption", "", secret, algorithm="sha256").digest() for secret in secrets)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])
