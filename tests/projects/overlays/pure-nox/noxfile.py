from wheelweld.sessions import register

register()
