"""Billing code as one would write it, on ten of Stripe's operations."""

from stripe_tools import Toolkit
from stripe_tools.get_charges import GetChargesArgs
from stripe_tools.get_customers import GetCustomersArgs
from stripe_tools.get_customers_customer import GetCustomersCustomerArgs
from stripe_tools.get_invoices import GetInvoicesArgs
from stripe_tools.models import Charge, Customer, DeletedCustomer
from stripe_tools.post_customers import PostCustomersArgs


def label(customer: Customer) -> str:
    return f"{customer.id.upper()} {customer.email or 'no email'} {customer.created + 1}"


def labels(stripe: Toolkit) -> list[str]:
    made = stripe.post_customers.call(PostCustomersArgs())
    found = stripe.get_customers_customer.call(GetCustomersCustomerArgs(customer=made.id))
    listed = stripe.get_customers.call(GetCustomersArgs(limit=3)).data
    kept = [] if isinstance(found, DeletedCustomer) else [found]
    return [label(each) for each in (made, *kept, *listed)]


def payer(charge: Charge) -> str | None:
    customer = charge.customer
    return customer if customer is None or isinstance(customer, str) else customer.id


def balance(stripe: Toolkit, customer: str) -> int:
    charges = stripe.get_charges.call(GetChargesArgs(customer=customer)).data
    invoices = stripe.get_invoices.call(GetInvoicesArgs(customer=customer)).data
    paid = sum(each.amount - each.amount_refunded for each in charges if each.status == "succeeded")
    return paid - sum(line.amount for each in invoices for line in each.lines.data)
