"""WS-DREAM dataset 1 for the peers, with what qoscast derives from its attributes."""

import csv

import pandas as pd

import common

SIDES = {"user": "userlist.txt", "service": "wslist.txt"}


def rows(name: str) -> pd.DataFrame:
    """The user, service and value of each measurement in a file such as `rt-5.train`."""
    return pd.read_csv(common.data(f"wsdream1/{name}.csv.gz")).set_axis(["user", "service", "value"], axis=1)


def attributes(side: str) -> pd.DataFrame:
    """A row for each id: the latitude, the longitude and columns of text."""
    path = common.data(f"wsdream1/{SIDES[side]}")
    listed = pd.read_csv(path, sep="\t", skiprows=[1], encoding="latin-1", quoting=csv.QUOTE_NONE, dtype=str)
    listed = listed.apply(lambda column: column.str.lower())
    numbers = listed.apply(pd.to_numeric, errors="coerce")
    table = pd.DataFrame(
        {
            "latitude": numbers["[Latitude]"],
            "longitude": numbers["[Longitude]"],
            "country": listed["[Country]"],
            "network": listed["[AS]"].str.split().str[0],
            "address": listed["[IP Address]"],
            "subnet": listed["[IP Address]"].str.rpartition(".")[0],
        }
    )
    if side == "user":
        return table.assign(band=pd.qcut(numbers["[IP No.]"], 8).astype(str))
    url = listed["[WSDL Address]"].str.extract(r"://(?P<host>[^/?#]*)(?P<path>[^?#]*)")
    return table.assign(
        provider=listed["[Service Provider]"],
        host=url["host"],
        domain=url["host"].str.extract(r"\.([a-z][^.:]*)(?::\d*)?$")[0],
        endpoint=url["path"].str.extract(r"([^/]+)/*$")[0],
    )
