"""DRF and its schema generator."""

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["api.authentication.KeyAuthentication"],
    # Every domain function checks its own permission, for the API and the pages alike.
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": ["api.codec.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["api.codec.JsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "api.codec.AlwaysJson",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "api.schema.Schema",
    "EXCEPTION_HANDLER": "api.errors.handle_exception",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Ondol",
    "DESCRIPTION": "Versioned prompt templates, rendered as provider requests that keep the cache warm.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "SORT_OPERATIONS": False,
    # No PATCH body of ours is `partial`: each says itself which fields it needs.
    "COMPONENT_SPLIT_PATCH": False,
    # Choices stay in their fields, so that two fields called `state` need no invented names.
    "POSTPROCESSING_HOOKS": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None, "defaultModelsExpandDepth": 0},
}
