"""The catalog of the archive."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    number = sa.BigInteger()
    op.add_column("aggregates", sa.Column("archived_events", number, nullable=False, server_default="0"))
    op.create_table("archive", sa.Column("location", sa.Text(), primary_key=True))
    op.create_table(
        "archive_files",
        sa.Column("id", number.with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("cluster", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("dataset", "path")),
        sa.Column("long_lived", sa.Boolean(), nullable=False),
        *(
            sa.Column(name, number)
            for name in ("since", "until", "rows", "bytes", "footer_crc", "moved", "held", "retired_at")
        ),
        sa.Column("sha256", sa.Text()),
        sa.Column("row_groups", sa.LargeBinary()),
        sqlite_autoincrement=True,
    )
    op.create_index("archive_files_by_end", "archive_files", ["until"])
    op.create_table(
        "archived_apps",
        *(sa.Column(name, number, primary_key=True, autoincrement=False) for name in ("aggregate", "file")),
        *(sa.Column(name, number, nullable=False) for name in ("events", "lowest", "highest")),
        sa.Column("containers", sa.LargeBinary(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("archived_apps_by_file", "archived_apps", ["file"])
