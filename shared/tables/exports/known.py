"""Every export that pctl recognises."""

from pctl.shared.tables.exports import labelling_tools
from pctl.shared.tables.exports.platforms import (
    bluesky,
    crowdtangle,
    discord,
    fourcat,
    fourchan,
    mastodon,
    meta,
    reddit,
    telegram,
    x,
    youtube,
)

EXPORTS = (
    labelling_tools.LABEL_STUDIO,
    labelling_tools.PRODIGY,
    labelling_tools.DOCCANO,
    bluesky.JETSTREAM,
    crowdtangle.FACEBOOK,
    crowdtangle.INSTAGRAM,
    discord.JSON,
    discord.CSV,
    fourcat.CSV,
    fourchan.THREAD,
    mastodon.OUTBOX,
    mastodon.API,
    meta.FACEBOOK,
    meta.INSTAGRAM,
    meta.MESSENGER,
    reddit.DUMP,
    reddit.SEARCH,
    telegram.DESKTOP,
    x.API_1,
    x.API_2,
    x.ARCHIVE,
    youtube.COMMENTS,
)
