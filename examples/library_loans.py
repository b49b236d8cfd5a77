"""Call an HTTP API through the tools that were generated from its OpenAPI description."""

from toolmint.integrations.http import HttpSession

from library_server import KEY, running
from library_tools import Toolkit
from library_tools.lend_book import LendBookArgs
from library_tools.list_books import ListBooksArgs

with running() as url, HttpSession(url, headers={"X-Api-Key": KEY}) as session:
    library = Toolkit(session)
    for book in library.list_books.call(ListBooksArgs(subject=["sea"])) or []:
        print(book.id, book.title)

    loan = library.lend_book.call(LendBookArgs(book_id=2, card="C-104"))
    print(f"Loan {loan.id} runs for {loan.days} days.")

    # What a model reads when it asks for the same book, and when it gives the book back.
    print(library.lend_book.invoke({"bookId": 2, "card": "C-221"}))
    print(library.return_book.invoke({"loanId": loan.id}))
