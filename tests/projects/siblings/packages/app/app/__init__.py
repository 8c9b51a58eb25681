from app.user import value as value
