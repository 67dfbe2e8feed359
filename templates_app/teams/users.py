"""Accounts. A user's name is their e-mail address in lower case, so the database keeps addresses unique."""

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import IntegrityError, transaction

from templates_app.errors import Conflict, Invalid
from templates_app.text import clean_line

EMAIL_LENGTH = 150


def clean_email(email: str) -> str:
    email = clean_line(email.lower(), "email", EMAIL_LENGTH)
    try:
        validate_email(email)
    except ValidationError:
        raise Invalid("invalid", "Enter an e-mail address, such as name@example.com.", attr="email") from None
    return email


def new_user(email: str, password: str) -> User:
    """Not yet saved: hashing takes a while, and should not happen inside a transaction."""
    email = clean_email(email)
    user = User(username=email, email=email)
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid("weak_password", " ".join(error.messages), attr="password") from None
    user.set_password(password)
    return user


def save_new(user: User) -> None:
    try:
        with transaction.atomic():
            user.save()
    except IntegrityError:
        raise Conflict("account_exists", "This address already has an account. Sign in instead.") from None
