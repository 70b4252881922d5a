"""The dashboard: `gunicorn app:server` on a server, or `python app.py` anywhere."""

if __name__ == "__main__":
    from hivdash.cli import main

    main()
elif __name__ != "__mp_main__":  # Job processes import the main script under this name.
    from hivdash.web.server.app import create_app

    app = create_app()
    server = app.server
